//! What a team can do.

use holdfast_support::in_parallel;
use holdfast_support::process::holdfast_binary;

use super::*;
use crate::restore::{assert_runs_on, kill_after_write_as, replaced_by_an_empty_disk};

const RESTORE: &str = "restore pvc/data-db-0 --yes";

#[test]
fn restores_over_an_empty_replacement_and_then_that_under_another_name() {
    let team = Team::new(cluster(), "edit");
    let (old, empty) = replaced_by_an_empty_disk(&team);
    team.types(&format!("holdfast {RESTORE}")).ok().says("Restored claim data-db-0");
    assert_runs_on(&team, &old, "Delete");
    assert_eq!(team.get("pvc/data-db-0")["metadata"]["labels"]["tier"], "gold");
    team.assert_in_trash(&empty);
    assert_eq!(team.steps(), ["keep", "restore", "finish"]);
    team.wait_event("TrashFinish");
    team.types(&format!("holdfast {RESTORE}")).ok().says("Nothing to restore").says("a cluster's administrator");

    team.view(&empty, "kept");
    team.types(&format!("holdfast restore pv/{empty} --as aside --yes")).ok();
    assert_eq!(team.volume_of("aside"), empty);
    assert!(team.list("kept").is_empty());
}

#[test]
fn waits_for_a_late_view_or_says_that_it_does_not_know() {
    let team = Team::new(cluster(), "edit");
    team.kubectl("create quota no-views --hard=count/keptvolumes.holdfast.dev=0").ok();
    let quota = format!("/api/v1/namespaces/{}/resourcequotas/no-views", team.name);
    team.wait(&quota, |quota| quota["status"]["hard"].is_object());
    let (old, empty) = replaced_by_an_empty_disk(&team);
    team.types("holdfast restore --all --yes --timeout 2s").exits(2).says("has not confirmed that you are shown");

    let mut command = team.command(holdfast_binary(), RESTORE);
    let restore = team.cluster.plane.sandbox.spawn(command.env("KUBECONFIG", &team.kubeconfig));
    eventually("the command to say what it waits for", || {
        restore.assert_running();
        restore.stderr().contains("has no KeptVolume yet")
    });
    team.delete(&quota).ok();
    assert!(restore.wait().success(), "{}", restore.last_words());
    assert_runs_on(&team, &old, "Delete");
    team.assert_in_trash(&empty);
}

#[test]
fn undoes_an_uninstall_at_once_and_rescues_a_terminating_claim_that_nothing_kept() {
    let team = Team::of(cluster().namespace().with("trash", "auto"), "admin");
    let volumes = ["a", "b", "c"].map(|claim| team.bound_claim(claim));
    team.types("kubectl delete pvc --all; holdfast restore pvc/a --yes").ok();
    volumes[1..].iter().for_each(|volume| drop(team.view(volume, "kept")));
    team.types("holdfast restore --all --yes").ok();
    assert_eq!(["a", "b", "c"].map(|claim| team.volume_of(claim)), volumes);

    let team = Team::of(cluster().namespace().with("trash", "off"), "edit");
    let volume = team.running_db(1);
    team.give_up("data-db-0");
    assert!(!team.is_kept(&volume));
    team.types(&format!("holdfast {RESTORE}")).ok();
    assert_runs_on(&team, &volume, "Delete");
}

#[test]
fn restores_a_claim_that_no_longer_fits_its_template() {
    let team = Team::new(cluster(), "edit");
    let volume = team.running_db(1);
    team.kubectl("delete sts/db --cascade=orphan").ok();
    let bigger = with(claim("data", "immediate"), json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    team.run(&with(statefulset("db", 1, ""), json!({"spec": {"volumeClaimTemplates": [bigger]}})));
    team.give_up("data-db-0");
    team.types(&format!("holdfast {RESTORE}")).ok().says("let pod db-0 go");
    assert_runs_on(&team, &volume, "Delete");
}

#[test]
fn replaces_a_disk_whatever_the_scope_and_purges_the_old_one() {
    let team = Team::of(cluster().namespace().with("trash", "off"), "edit");
    let first = team.running_db(1);
    team.types("holdfast replace pvc/data-db-0 --yes").ok();
    let second = team.volume_of("data-db-0");
    team.types("holdfast replace pvc/data-db-0 --yes").ok().says("only just been replaced");
    team.wait_ready("sts/db");
    team.types("holdfast replace pvc/data-db-0 --yes --again").ok();
    for volume in [&first, &second] {
        team.assert_in_trash(volume);
        team.view(volume, "kept");
    }
    team.types("holdfast trash extend --all --for 14d").ok().says("an administrator can give more");
    team.types(&format!("holdfast trash purge pv/{first} --yes")).ok();
    team.wait_destroyed(&first);
    team.types(&format!(r#"kubectl patch keptvolume {second} --type=merge -p '{{"spec":{{"purge":true}}}}'"#)).ok();
    team.wait_destroyed(&second);
    assert_eq!(team.steps(), ["replace", "replace", "purge", "purge"]);
}

#[test]
fn a_replace_or_a_purge_ends_the_same_when_killed_after_any_write_and_run_again() {
    let kill = |team: &Team, arguments: &str, nth: usize| {
        let was_killed = kill_after_write_as(team, team.cluster.plane.user(MEMBER, &[]), arguments, nth);
        team.types(&format!("holdfast {arguments}")).ok();
        was_killed
    };
    let killed = in_parallel(5, 4, |case| {
        let team = Team::new(cluster(), "edit");
        if case < 4 {
            let old = team.running_db(1);
            let was_killed = kill(&team, "replace pvc/data-db-0 --yes", case + 1);
            assert_ne!(team.volume_of("data-db-0"), old);
            team.assert_in_trash(&old);
            assert_eq!(team.list("kept").len(), 1);
            was_killed
        } else {
            let volume = kept_claim(&team, "data");
            team.view(&volume, "kept");
            let was_killed = kill(&team, "trash purge --all --yes", 1);
            team.wait_destroyed(&volume);
            was_killed
        }
    });
    assert!(killed.iter().all(|killed| *killed), "{killed:?}");
}

#[test]
fn with_kubectl_alone_and_over_a_deleted_view_or_a_change_of_mind() {
    let team = Team::of(cluster().namespace().with("trash", "auto"), "edit");
    let app = team.file_of(&[claim("uploads", "immediate"), deployment("web", "uploads")]);
    let ask = |volume: &str, name: &str| {
        team.types(&format!(r#"kubectl patch kept {volume} --type=merge -p '{{"spec":{{"restoreAs":{name}}}}}'"#)).ok();
    };
    team.types(&format!("kubectl apply -f {app}")).ok();
    let volume = team.volume_of("uploads");
    team.types("kubectl delete deploy,pvc --all").ok();
    let object = format!("kept/{volume}");
    let expiry = team.wait(&object, |view| !view["status"]["expiresAt"].is_null())["status"]["expiresAt"].clone();

    ask(&volume, r#""typo""#);
    team.wait(&object, |view| view["status"]["message"] == "waiting for claim typo to be made: apply its manifest");
    team.wait_event("RequestWaiting");
    ask(&volume, "null");
    let [was, is] = [expiry, team.view(&volume, "kept")["status"]["expiresAt"].clone()]
        .map(|at| text(&at).parse::<jiff::Timestamp>().unwrap());
    assert!(is.duration_since(was).as_secs() < 120, "asking does not start the retention again");

    // It was installed again in the meantime, on an empty disk.
    team.types(&format!("kubectl apply -f {app}")).ok();
    let empty = team.volume_of("uploads");
    ask(&volume, r#""uploads""#);
    team.wait(&object, |view| text(&view["status"]["message"]).contains("claim uploads to go"));
    team.types(&format!(
        "kubectl delete {object} --wait=false; kubectl delete deploy,pvc --all; kubectl apply -f {app}"
    ))
    .ok();
    assert_eq!(team.volume_of("uploads"), volume);
    eventually("its policy to be back", || team.policy_of(&volume) == "Delete" && !team.is_kept(&volume));
    team.assert_in_trash(&empty);
    team.wait_gone(&object);
}

#[test]
fn status_explain_and_scan_are_right_about_what_the_team_can_see() {
    let team = Team::of(cluster().namespace().with("trash", "all"), "edit");
    team.running_db(1);
    let volume = kept_claim(&team, "old");
    team.view(&volume, "kept");
    let scan = team.types("holdfast scan").ok().says("No hazards found.");
    assert_eq!(scan.stderr, "note: only a cluster's administrator can check volumes, nodes and attachments\n");
    let status = team.types("holdfast status -o json").ok().json();
    let row = &status["claims"][0];
    assert_eq!(json!([status["config"], status["trash"]["count"]]), json!(["installed", 1]));
    assert_eq!(json!([row["deletion"], row["fate"], row["unlessRetained"]]), json!(["deny", "kept", true]));
    let explained =
        team.types("holdfast explain pvc/data-db-0").ok().says("would be refused").says("unless its volume is Retain");
    assert!(!explained.stdout.contains("gone") && explained.stderr.is_empty(), "{explained:?}");
    team.types(&format!("holdfast explain pv/{volume}")).ok().says("the disk is in the trash");

    team.create(&pod("waiting", &["old", "unknown"])).ok();
    let said =
        team.types("holdfast scan").exits(1).says("its volume is still there").says("if its volume is still there");
    assert!(!said.stdout.contains("no volume of it is left"));
}
