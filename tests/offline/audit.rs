//! `holdfast audit` on files and pipes.

use holdfast_support::process::{Ran, Sandbox, holdfast_binary};
use holdfast_support::{Value, json, text};

use crate::holdfast;

const LOG: &str = include_str!("../formats/audit-v1.jsonl");

fn audit(log: &str, arguments: &str) -> Ran {
    let sandbox = Sandbox::default();
    Ran::of(holdfast(&sandbox, &format!("audit {arguments}")).arg(sandbox.write("audit.log", log))).ok()
}

/// These records so many times, each time about other objects.
fn repeated(records: &str, times: usize) -> String {
    (0..times).map(|turn| records.replace("-uid", &format!("-uid-{turn}"))).collect()
}

fn reviews(arguments: &str) -> String {
    let lines = audit(LOG, &format!("{arguments} -o json")).stdout;
    lines
        .lines()
        .map(|line| text(&serde_json::from_str::<Value>(line).unwrap()["uid"]).replace("review-", ""))
        .collect()
}

#[test]
fn filters() {
    for (arguments, expected) in [
        ("", "1234"),
        ("-A", "1234"),
        ("-n shop", "123"),
        ("--name data-*", "12"),
        ("--user system:serviceaccount:ci:*", "34"),
        ("--rule Volume-Bound", "3"),
        ("--decision deny", "1"),
        ("--since 2026-01-01T10:00:30Z --until 2026-01-02", "23"),
        ("--since 1s", ""),
        ("--claim pvc/data-db-0", "132"),
        ("--claim data-db-0 -n blog", ""),
    ] {
        assert_eq!(reviews(arguments), expected, "{arguments}");
    }
}

#[test]
fn tells_a_claims_story_and_sums_up_what_enforce_would_refuse() {
    insta::assert_snapshot!(audit(LOG, "--claim data-db-0").stdout + &audit(&repeated(LOG, 2), "--summary").stdout);
    assert_eq!(audit(LOG, "--summary --user system:* -o json").json()[0]["rule"], json!("volume-bound"));
    audit(LOG, "-o yaml").says("decision: deny");
}

#[test]
fn a_summary_counts_by_namespace_and_sets_the_control_planes_retries_apart() {
    let retry = LOG.lines().next().unwrap().replace("developer", "system:kube-controller-manager");
    let log = format!("{LOG}{}", repeated(&format!("{retry}\n"), 9));
    insta::assert_snapshot!(audit(&log, "--summary --by namespace").stdout);
    let rows = audit(&log, "--summary -o json").json();
    assert_eq!(json!([rows[0]["controlPlane"], rows[2]["controlPlane"], rows[2]["count"]]), json!([false, true, 9]));
}

#[test]
fn reads_a_pipe_says_what_it_skipped_and_stops_quietly_when_nobody_listens() {
    let sandbox = Sandbox::default();
    let file = sandbox.write("audit.log", format!("WARN something\n{}{}", repeated(LOG, 5000), &LOG[..50]));
    let shell = |line: &str| Ran::of(sandbox.command("sh").args(["-c", line, &file]).arg(holdfast_binary())).ok();
    shell(r#"cat "$0" | "$1" audit --summary"#).says("5000").says("Skipped 2 lines");
    assert!(!shell(r#""$1" audit "$0" | head -n 1"#).stderr.contains("rror"));
}

#[test]
fn an_empty_answer_says_why() {
    audit("\n", "--summary").says("refused nothing in the 0 records read").says("holds no audit record");
    let sandbox = Sandbox::default();
    let csv = format!("time,message\n1,\"{}\"\n", LOG.lines().next().unwrap().replace('"', "\"\""));
    let refused = Ran::of(holdfast(&sandbox, "audit --summary").arg(sandbox.write("export.csv", csv)));
    assert_eq!(refused.fails_with("found no audit record in the 2 lines of").says("expected JSON").stdout, "");
    audit(LOG, "--summary --rule claim-neded").says("\"claim-neded\" is not one of claim-needed");
    assert!(audit(LOG, "--rule cascade --user nobody").stderr.starts_with("No records match.\n"));
}

#[test]
fn a_users_text_stays_text_on_a_terminal() {
    let shown = audit(&LOG.replace("developer", r"\u001b[2Jdeveloper\nforged"), "").stdout;
    assert!(!shown.contains('\x1b') && !shown.contains("\nforged") && shown.contains("forged"));
}

#[test]
fn every_answer_states_the_period_that_it_covers() {
    for arguments in ["", "--summary", "--claim data-db-0", "-o json --user nobody", "--since 2026-01-01T10:00:30Z"] {
        let said = audit(LOG, arguments).stderr;
        assert!(said.contains("The log covers 2026-01-01T10:00:00Z to ") && !said.contains("warning"), "{said}");
    }
    audit(LOG, "--summary --since 2025-12-01").says("warning: --since reaches back to 2025-12-01");
}

#[test]
fn no_format_lets_a_users_text_turn_a_line_around() {
    let log = LOG.replace("developer", "dev\u{202e}eloper");
    for format in ["table", "json", "yaml"] {
        assert!(!audit(&log, &format!("-o {format}")).stdout.contains('\u{202e}'), "{format}");
    }
    assert_eq!(audit(&log, "--decision deny -o json").json()["user"], "dev\u{202e}eloper");
}

#[test]
fn a_request_that_was_reviewed_several_times_is_shown_once() {
    let [refusal, deletion] = [0, 1].map(|index| LOG.lines().nth(index).unwrap());
    let at = |record: &str, time: &str| format!("{}{time}{}\n", &record[..53], &record[61..]);
    let refusals = ["10:00:00", "10:00:00.2", "10:00:20"].map(|time| at(refusal, time));
    let deletions = ["10:01:00", "10:01:00.1", "10:01:40"].map(|time| at(deletion, time));
    let log = refusals.concat() + &deletions.concat();

    assert_eq!(audit(&log, "").stdout.matches("DELETE").count(), 3);
    let story = audit(&log, "--claim data-db-0").says("refused [claim-needed], 2 times").stdout;
    assert_eq!(story.matches("deleted the claim").count(), 1);
    assert_eq!(audit(&log, "--summary -o json").json()[0]["count"], 2);
    assert_eq!(audit(&log, "-o json").stdout.lines().count(), 6);
}

#[test]
fn the_kubectl_plugin_rewrites_no_users_text() {
    let (sandbox, plugin) = (Sandbox::default(), holdfast_binary().with_file_name("kubectl-holdfast"));
    let log = sandbox.write("audit.log", LOG.replace("disk is corrupt", "holdfast restore failed"));
    for format in ["table", "json", "yaml"] {
        Ran::of(sandbox.command(&plugin).args(["audit", &log, "-o", format]))
            .ok()
            .says("developer: holdfast restore failed");
    }
}
