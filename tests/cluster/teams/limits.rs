//! What a team cannot reach.

use super::*;

fn stays_kept(ns: &Namespace, volume: &str) {
    ns.cluster.wait_for_controllers();
    assert!(ns.has_disk(volume) && ns.is_kept(volume) && ns.record_of(volume)["restore"].is_null());
}

#[test]
fn a_kept_volume_that_is_made_edited_copied_or_put_back_gets_nothing() {
    let (team, victim) = (Team::new(cluster(), "admin"), Team::new(cluster(), "edit"));
    let (theirs, own) = (kept_claim(&victim, "data"), kept_claim(&team, "data"));
    let copy_of = |view: Value, spec: Value| {
        let metadata = json!({"name": view["metadata"]["name"], "ownerReferences": view["metadata"]["ownerReferences"], "annotations": view["metadata"]["annotations"]});
        json!({"kind": "KeptVolume", "metadata": metadata, "spec": spec, "status": view["status"]})
    };
    let stolen = copy_of(victim.view(&theirs, "kept"), json!({"restoreAs": "loot"}));
    assert_eq!(team.api.create(&stolen).code, 403);
    // A backup tool may create anything.
    team.create(&stolen).ok();
    team.api.patch(&format!("kept/{theirs}"), json!({"spec": {"restoreAs": null, "purge": true}}));
    team.wait_gone(&format!("kept/{theirs}"));
    team.wait_event("RequestRefused");
    stays_kept(&victim, &theirs);
    team.types(&format!("holdfast restore pv/{theirs} --yes")).fails_with("forbidden");
    team.types("holdfast restore pvc/data --to-namespace default --yes").fails_with("administrator");

    let (object, view) = (format!("kept/{own}"), team.view(&own, "kept"));
    assert_eq!(team.api.patch(&format!("{object}/status"), json!({"status": {"claim": "other"}})).code, 403);
    let stamp = json!({"uid": view["metadata"]["uid"], "by": "someone-else", "at": "2100-01-01T00:00:00Z", "spec": {"purge": true}});
    let forged =
        json!({"metadata": {"annotations": {"holdfast.dev/request": stamp.to_string()}}, "spec": {"purge": true}});
    team.api.patch(&object, forged.clone()).ok();
    team.wait(&object, |view| view["spec"].is_null() && view["status"]["refused"] == true);
    let put_back = with(copy_of(view, json!({})), forged);
    eventually("the backup to win the race", || {
        team.delete(&object);
        team.create(&put_back).is_ok()
    });
    team.wait(&object, |view| view["spec"].is_null() && view["status"]["state"] == "kept");
    stays_kept(&team, &own);
}

#[test]
fn the_next_owner_of_a_namespaces_name_gets_nothing() {
    let first = cluster().namespace().with("trash", "all");
    let volume = kept_claim(&first, "data");
    let view = first.wait(&format!("kept/{volume}"), |_| true);
    first.delete(&first.object()).ok();
    first.wait_gone(&first.object());

    let next = Team::of(cluster().namespace_named(&first.name), "admin");
    let metadata = json!({"name": volume, "ownerReferences": view["metadata"]["ownerReferences"]});
    next.create(&json!({"kind": "KeptVolume", "metadata": metadata})).ok();
    next.api.patch(&format!("kept/{volume}"), json!({"spec": {"restoreAs": "data"}}));
    next.wait_gone(&format!("kept/{volume}"));
    next.types("holdfast restore pvc/data --yes").fails_with("no volume of claim data is shown");
    stays_kept(&next, &volume);
    next.assert_restores("data", &volume);
}

#[test]
fn view_can_ask_for_nothing_and_nobody_can_purge_what_is_kept_ahead_or_shared() {
    let viewer = Team::new(cluster(), "view");
    let volume = kept_claim(&viewer, "data");
    viewer.view(&volume, "kept");
    viewer.types("holdfast trash").ok().says(&volume);
    assert_eq!(viewer.api.patch(&format!("kept/{volume}"), json!({"spec": {"purge": true}})).code, 403);
    viewer.types("holdfast restore pvc/data --yes").fails_with("the role edit");
    viewer.types("holdfast trash purge --all --yes").fails_with("the role edit");

    let team = Team::new(cluster(), "admin");
    let ahead = team.running_db(1);
    team.label("pvc/data-db-0", "holdfast.dev/protect", "true");
    team.view(&ahead, "ahead");
    assert!(team.is_refused(&ahead, json!({"purge": true})).contains("is ahead"));
    assert!(team.is_refused(&ahead, json!({"restoreAs": "elsewhere"})).contains("its claim is live"));
    team.types("holdfast trash purge pvc/data-db-0 --yes").fails_with("only a cluster's administrator");
    assert!(team.record_of(&ahead)["protected"] == true && team.policy_of(&ahead) == "Retain");

    let shared = kept_claim(&team, "shared");
    let source = json!({"hostPath": null, "csi": team.get(&format!("pv/{shared}"))["spec"]["csi"]});
    team.create(&with(holdfast_support::manifests::volume(&team.name, &team.name, "1Gi"), json!({"spec": source})))
        .ok();
    team.view(&shared, "kept");
    team.types("holdfast trash purge pvc/shared --yes").exits(2).says("shares its disk");
    assert!(team.is_refused(&shared, json!({"purge": true, "restoreAs": "both"})).contains("not both"));
    stays_kept(&team, &shared);
}

#[test]
fn a_request_that_outlives_its_namespace_during_an_outage_gives_the_next_owner_nothing() {
    let cluster = Cluster::guarded(holdfast_support::Setup::default(), json!({"trash": {"maxPerNamespace": 1}}));
    let team = Team::new(&cluster, "edit");
    let old = team.bound_claim("data");
    team.delete("pvc/data").ok();
    team.ask_to_restore(&old, "data");
    cluster.stop_server();
    team.delete(&team.object()).ok();
    team.wait_gone(&team.object());

    let next = cluster.namespace_named(&team.name);
    assert_ne!(next.bound_claim("data"), old);
    cluster.start_server();
    eventually("the request to be called off", || next.record_of(&old)["restore"].is_null());
    next.holdfast("restore --all --dry-run").ok().says(&format!("{old}, from an earlier namespace of this name"));
    assert_eq!(next.hazards().iter().map(|found| &found["hazard"]).collect::<Vec<_>>(), ["empty-replacement"]);

    // Its own accident finds room, and is all that `--all` undoes.
    let own = next.bound_claim("own");
    next.delete("pvc/own").passes_into_the_trash();
    next.assert_in_trash(&own);
    for _ in 0..2 {
        next.holdfast("restore --all --yes").ok().says("is from an earlier namespace of this name");
    }
    assert!(next.volume_of("own") == own && next.is_kept(&old));
    assert!(next.events().iter().all(|event| !event.to_string().contains(&old)));
}

#[test]
fn where_names_are_trusted_a_team_restores_the_disks_of_an_earlier_namespace() {
    let cluster = Cluster::guarded(holdfast_support::Setup::default(), json!({"trash": {"trustNamespaceNames": true}}));
    let first = cluster.namespace();
    let volume = first.bound_claim("data");
    first.delete(&first.object()).ok();
    first.wait_gone(&first.object());
    let next = Team::of(cluster.namespace_named(&first.name), "edit");
    next.types("holdfast restore --all --yes").ok();
    assert_eq!(next.volume_of("data"), volume);
}

#[test]
fn asking_again_and_again_does_not_stop_the_clock() {
    let team = Team::new(crate::trash::hasty(), "edit");
    let volume = kept_claim(&team, "data");
    let mut round = 0;
    eventually("the disk to expire", || {
        round += 1;
        team.api.patch(&format!("kept/{volume}"), json!({"spec": {"restoreAs": format!("name-{round}")}}));
        !team.has_disk(&volume)
    });
    assert!(team.steps().contains(&"restore".to_owned()));
}

#[test]
fn a_restored_disk_counts_in_full_towards_the_namespaces_quota() {
    let team = Team::new(cluster(), "edit");
    let sized = |name: &str, class: &str, size: &str| {
        with(claim(name, class), json!({"spec": {"resources": {"requests": {"storage": size}}}}))
    };
    team.create(&sized("big", "immediate", "100Gi")).ok();
    let volume = team.volume_of("big");
    team.give_up("big");
    team.assert_in_trash(&volume);
    let quota = |size: &str| {
        team.shell(&format!(
            "kubectl create quota disks --hard=requests.storage={size} --dry-run=client -o yaml | kubectl apply -f -"
        ))
        .ok();
        let path = format!("/api/v1/namespaces/{}/resourcequotas/disks", team.name);
        team.wait(&path, |quota| quota["status"]["hard"]["requests.storage"] == size);
    };
    quota("10Gi");

    // Neither a small claim that is there already gets it, nor one that is made afterwards.
    team.api.create(&sized("small", "", "1Mi")).ok();
    team.ask_to_restore(&volume, "small");
    team.wait(&format!("kept/{volume}"), |view| text(&view["status"]["message"]).contains("claim small to go"));
    team.types("kubectl delete pvc/small").ok();
    for spec in [json!({}), json!({"volumeName": volume})] {
        let small = with(sized("small", "", "1Mi"), json!({"spec": spec}));
        assert!(team.api.create(&small).message().contains("exceeded quota"), "{spec}");
    }

    quota("100Gi");
    eventually("the new quota to count", || team.api.create(&sized("small", "", "1Mi")).is_ok());
    assert_eq!(team.volume_of("small"), volume);
    assert_eq!(team.get("pvc/small")["spec"]["resources"]["requests"]["storage"], "100Gi");
}

#[test]
fn an_owner_that_makes_a_claim_look_ephemeral_lifts_no_protection() {
    let team = Team::of(cluster().namespace().with("protect", "true"), "edit");
    let volume = team.bound_claim("app-data");
    eventually("it to be kept ahead", || team.is_kept(&volume));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "uid": "no-such-pod"}});
    team.api.patch("pvc/app-data", controlled_by(&pod)).ok();
    assert!(text(&team.wait_event("Refused")["message"]).contains("garbage-collector: [protected]"));
    team.api.delete("pvc/app-data").refused_by("protected");
    team.cluster.wait_for_controllers();
    assert!(team.record_of(&volume)["protected"] == true && !team.is_terminating("pvc/app-data"));
}

#[test]
fn a_restore_that_is_not_confirmed_writes_nothing_and_none_takes_back_a_purge() {
    let team = Team::new(cluster(), "edit");
    let volume = team.running_db(1);
    team.give_up("data-db-0");
    team.holdfast(&format!("trash purge pv/{volume} --yes")).ok();
    let before = crate::restore::storage(&team);
    team.types("echo n | holdfast restore --all").exits(2).says("nothing was changed");
    assert_eq!(crate::restore::storage(&team), before);
    team.types("holdfast restore --all --yes").exits(2).says("was purged");
    assert!(!team.is_kept(&volume) && team.policy_of(&volume) == "Delete");
}

#[test]
fn an_administrators_extension_outlasts_a_restore_and_another_deletion() {
    let team = Team::new(cluster(), "edit");
    let volume = kept_claim(&team, "data");
    team.holdfast("trash extend pvc/data --for 90d").ok();
    team.types("holdfast restore pvc/data --yes && kubectl delete pvc/data").ok();
    team.assert_in_trash(&volume);
    team.view(&volume, "kept");
    team.types("holdfast trash purge pvc/data --yes").exits(2).says("was extended by an administrator");
    assert!(team.record_of(&volume)["retentionSeconds"].as_u64() > Some(89 * 86_400));
}
