//! A purge is final, and takes what was named and nothing else.

use holdfast_support::process::holdfast_binary;
use holdfast_support::{eventually, in_parallel};

use crate::cluster;
use crate::trash::kept_claim;

#[test]
fn a_purge_during_a_namespaces_deletion_leaves_no_disk() {
    let ns = cluster().namespace().with("trash", "all");
    let volumes = in_parallel(3, 3, |n| ns.running_pod(&format!("app-{n}"), &format!("data-{n}")));
    ns.delete(&ns.object()).warns("cascade");
    ns.holdfast("trash purge --all --yes --wait").ok().says("Purged: 3 disks destroyed");
    assert!(volumes.iter().all(|volume| !ns.has_disk(volume)));
}

#[test]
fn purge_with_wait_waits_for_the_pod_that_holds_the_claim() {
    let ns = cluster().namespace();
    let volume = ns.running_pod("app", "data");
    ns.give_up("data");
    let purge = ns.cluster.plane.sandbox.spawn(&mut ns.command(holdfast_binary(), "trash purge pvc/data --yes --wait"));
    eventually("it to wait", || {
        purge.assert_running();
        purge.stderr().contains("waiting for claim data and its pods to go")
    });
    ns.delete("pod/app").ok();
    assert!(purge.wait().success() && !ns.has_disk(&volume));
}

#[test]
fn purges_a_list_or_with_a_typo_in_it_nothing() {
    let ns = cluster().namespace();
    let [a, b, c, spared] = ["a", "b", "c", "spared"].map(|name| kept_claim(&ns, name));
    ns.holdfast(&format!("trash purge pv/{a} pv/typo --yes")).fails_with("volume typo is not in the trash");
    assert!(ns.is_kept(&a));
    ns.holdfast(&format!("trash purge pv/{a} pv/{b} pvc/c --yes --wait")).ok();
    assert_eq!([a, b, c, spared].map(|volume| ns.has_disk(&volume)), [false, false, false, true]);
}

#[test]
fn repeating_a_purge_leaves_the_live_claim_of_that_name_kept_ahead() {
    let ns = cluster().namespace();
    kept_claim(&ns, "data");
    let live = ns.running_pod("app", "data");
    ns.label("pvc/data", "holdfast.dev/protect", "true");
    holdfast_support::eventually("it to be kept ahead", || ns.is_kept(&live));
    ns.holdfast("trash purge pvc/data --yes --wait").ok();
    ns.holdfast("trash purge pvc/data --yes").fails_with("is not in the trash; its live volume is kept ahead");
    assert!(ns.is_kept(&live));
    ns.holdfast("trash purge pvc/data --ahead --yes").ok();
    assert!(ns.policy_of(&live) == "Delete" && ns.has_disk(&live));
}
