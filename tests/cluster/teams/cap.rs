//! `trash.maxPerNamespace`, against a team that has `edit`.

use holdfast_support::{Setup, Shared, in_parallel};

use super::*;
use crate::restore::{assert_runs_on, replaced_by_an_empty_disk};

const CAP: usize = 2;

fn team() -> Team<'static> {
    static CLUSTER: Shared =
        Shared::new(|| Cluster::guarded(Setup::default(), json!({"trash": {"scope": "auto", "maxPerNamespace": CAP}})));
    Team::new(CLUSTER.get(), "edit")
}

fn five_claims(team: &Team) -> Vec<(String, String)> {
    in_parallel(5, 5, |n| (format!("data-{n}"), team.running_pod(&format!("data-{n}"), &format!("data-{n}"))))
}

/// Deletes each claim after its pod, and says whose disks are then in the trash.
fn delete_all(team: &Team, claims: &[(String, String)]) -> Vec<bool> {
    let delete = |(claim, volume): &(String, String)| {
        team.types(&format!("kubectl delete pod/{claim} pvc/{claim}")).ok();
        eventually("the disk to be kept or to go", || {
            !team.has_disk(volume) || team.record_of(volume)["releasedAt"].is_string()
        });
        team.has_disk(volume)
    };
    claims.iter().map(delete).collect()
}

const ONLY_TWO: [bool; 5] = [true, true, false, false, false];

#[test]
fn a_refusal_takes_no_room_and_says_when_there_is_none() {
    let team = team();
    let claims = five_claims(&team);
    let refusal = || team.api.delete("pvc/data-4").refused_by("claim-in-use");
    assert!(refusal().contains("would be kept in the trash"));
    assert_eq!(delete_all(&team, &claims[..4]), ONLY_TWO[..4]);
    assert!(refusal().contains("would be destroyed, as its namespace's trash is full"));
}

#[test]
fn asking_for_a_keep_gives_no_room() {
    let team = team();
    let claims = five_claims(&team);
    for (index, (claim, volume)) in claims.iter().enumerate() {
        let answer = team.request(json!({"spec": team.keep(claim)}));
        assert_eq!(
            (team.is_kept(volume), text(&answer["message"]).contains("trash is full")),
            (index < CAP, index >= CAP)
        );
    }
    team.cluster.wait_for_controllers();
    assert!(!claims[CAP..].iter().any(|(_, volume)| team.is_kept(volume)));
    assert_eq!(delete_all(&team, &claims), ONLY_TWO);
}

#[test]
fn a_displaced_disk_takes_no_room_from_a_real_one() {
    let team = team();
    let (old, empty) = replaced_by_an_empty_disk(&team);
    team.types("holdfast restore pvc/data-db-0 --yes").ok();
    assert_runs_on(&team, &old, "Delete");
    team.assert_in_trash(&empty);
    assert_eq!(delete_all(&team, &five_claims(&team)), ONLY_TWO);
}
