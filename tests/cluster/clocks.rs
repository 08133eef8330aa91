//! Replicas and commands whose own clocks are wrong go by the API server's.

use holdfast_support::process::{Ran, holdfast_binary, skew_clock};
use holdfast_support::{Cluster, Setup, json, stays, text};
use jiff::Timestamp;

use crate::trash::kept_claim;

#[test]
fn a_wrong_clock_expires_nothing_undoes_nothing_and_writes_the_right_time() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let ns = cluster.namespace();
    let is_now =
        |time: &serde_json::Value| Timestamp::now().duration_since(text(time).parse().unwrap()).abs().as_secs() < 120;
    for (round, offset) in ["+6m", "+4d", "-4d"].into_iter().enumerate() {
        cluster.stop_server();
        let server = cluster.launch_skewed(cluster.webhook_port, offset);
        let diagnostics_time = holdfast_support::wait_for("its first diagnostic", || {
            server.process.stderr().split_once(' ').map(|(time, _)| json!(time))
        });
        assert!(!is_now(&diagnostics_time), "the replica's own clock is off");
        let kept = kept_claim(&ns, &format!("kept-{round}"));
        ns.wait_for_clock(&kept);
        assert!(is_now(&ns.record_of(&kept)["releasedAt"]) && is_now(&ns.record_of(&kept)["keptAt"]));

        // A keep whose deletion has not landed yet.
        let (name, review) = (format!("slow-{round}"), holdfast_support::manifests::claim_deletion_review);
        let slow = ns.bound_claim(&name);
        server.review("/validate", &review(&ns.approve(&format!("pvc/{name}"))));
        let all: Vec<String> = ns.list("pv").iter().map(|volume| text(&volume["metadata"]["name"])).collect();
        stays("everything is kept", 2, || all.iter().all(|volume| ns.is_kept(volume) && ns.has_disk(volume)));
        assert!(all.len() == 2 * (round + 1) && all.contains(&slow));

        let mut extend = ns.command(holdfast_binary(), &format!("trash extend pv/{kept} --for 14d"));
        skew_clock(&mut extend, offset);
        Ran::of(&mut extend).ok().says("is kept until");
        assert_eq!(ns.record_of(&kept)["retentionSeconds"].as_u64().unwrap() / 3600, 14 * 24);
    }
}
