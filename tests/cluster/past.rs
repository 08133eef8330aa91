//! The history, which outlasts the log, the Events and the namespace.

use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, eventually, json};

#[test]
fn who_deleted_an_old_disk_and_how_it_ended_is_known_when_everything_else_has_gone() {
    let cluster = Cluster::guarded(crate::behind_proxy(), json!({}));
    let [young, old] = [cluster.namespace(), cluster.namespace()];
    let first = crate::trash::kept_claim(&young, "data");
    young.holdfast("trash purge --all --yes").ok();
    young.wait_destroyed(&first);

    let [kept, scratch] = ["data", "scratch"].map(|name| old.bound_claim(name));
    old.label("pvc/scratch", "holdfast.dev/trash", "off");
    cluster.stop_server();
    cluster.proxy().inject(|_| Fault::MinutesAhead(25 * 60));
    cluster.start_server();
    old.delete("pvc/scratch").ok();
    old.wait_destroyed(&scratch);
    old.delete(&old.object()).ok();
    old.wait_gone(&old.object());
    old.wait_for_clock(&kept);
    old.holdfast("trash purge --all --yes").ok();
    old.wait_destroyed(&kept);

    let records = || {
        old.within("holdfast")
            .list("cm?labelSelector=holdfast.dev/history")
            .iter()
            .map(|week| week["data"].as_object().map_or(0, |data| data.len()))
            .sum::<usize>()
    };
    eventually("the history to be written", || records() == 3);
    cluster.stop_server();
    old.kubectl("delete events --all -n default").ok();
    let story = old.holdfast(&format!("audit --claim data -n {}", old.name)).ok();
    let story = story.says("developer").says("deleted the claim").says("purged disk").stdout;
    assert_eq!(story.matches("(from the history)").count(), 2, "{story}");
    old.holdfast("audit --claim scratch").ok().says(&old.name).says("is destroyed (from the history)");
}
