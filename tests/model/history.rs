//! The steps that a history is made of, and how a seed chooses them.

use fastrand::Rng;
use holdfast_support::{Value, json};

use crate::admission::Landing;
use crate::world::{ADMINISTRATOR, Setup, TEAM};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum App {
    Billing,
    Wiki,
}

/// Either application can be deployed in either shape, and then takes that shape's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// The StatefulSet `db`, with the templates `data` and `wal` and a generated password. Argo CD tracks it.
    Database,
    /// The Deployment `web`, with the claims `uploads` and `index`. Flux tracks it.
    Web,
}

impl Shape {
    pub const ALL: [Self; 2] = [Self::Database, Self::Web];

    pub fn claims(self) -> &'static [&'static str] {
        match self {
            Self::Database => &["data-db-0", "wal-db-0", "data-db-1", "wal-db-1"],
            Self::Web => &["uploads", "index"],
        }
    }

    pub fn of_claim(name: &str) -> Self {
        if name.contains("-db-") { Self::Database } else { Self::Web }
    }
}

/// How a commit declares an application.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    Usual,
    Larger,
    /// Its claims are labelled `auto-restore=off`.
    FreshStart,
    OneReplica,
    /// The StatefulSet leaves its claims when it goes.
    ClaimsStay,
    /// The Deployment reads the database's password too.
    ReadsPassword,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    RestoreAll,
    /// Of the disk that was lost last.
    RestoreVolume,
    PurgeAll,
    /// Of the disks of the last deletion.
    PurgeLatest,
    ExtendAll,
    Replace,
    CancelAll,
    DismissAll,
}

/// What a team writes into every KeptVolume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Restore,
    Purge,
    Nothing,
}

impl Request {
    pub fn spec(self, claim: &str) -> Value {
        match self {
            Self::Restore => json!({"restoreAs": claim, "purge": null}),
            Self::Purge => json!({"restoreAs": null, "purge": true}),
            Self::Nothing => Value::Null,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Outage,
    WritesFail,
    ListsFail,
    NamespaceIsUnreadable,
    WatchesStall,
    VersionsGoBack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Deploy(Shape, App, Variant),
    Prune {
        shape: Shape,
        claims_first: bool,
    },
    /// The deployer prunes everything, and then the Namespace.
    PruneNamespace,
    /// A person deletes the namespace, and another team makes one of its name.
    ChangeTeam,
    DeleteClaim {
        claim: &'static str,
        is_approved: bool,
    },
    /// An administrator approves the deletion of a kept volume, and deletes it.
    DeleteKeptVolume,
    /// An administrator makes a second volume on a kept disk.
    ShareKeptDisk,
    Protect {
        claim: &'static str,
        is_on: bool,
    },
    RotatePassword,
    /// The node loses its driver's label for a while, and a person deletes a claim meanwhile.
    UnlabelNode {
        claim: &'static str,
    },
    /// A backup tool creates the missing claims.
    RestoreBackup(Shape),
    Run {
        user: &'static str,
        command: Command,
        killed_after_writes: Option<usize>,
    },
    Ask(Request),
    /// For so many seconds.
    Suffer(Trouble, u64),
    Wait(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub landing: Landing,
    /// The milliseconds until the next step begins. None lets everything come to rest, and then looks at it.
    pub pause: Option<u64>,
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, landing: Landing::AtOnce, pause: None }
    }
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn deploy(rng: &mut Rng, shape: Shape) -> Action {
    let others =
        [Variant::Larger, Variant::FreshStart, Variant::OneReplica, Variant::ClaimsStay, Variant::ReadsPassword];
    let variant = if rng.bool() { Variant::Usual } else { pick(rng, &others) };
    Action::Deploy(shape, if rng.u8(..4) == 0 { App::Wiki } else { App::Billing }, variant)
}

fn loss(rng: &mut Rng, shape: Shape) -> Action {
    match rng.u8(..10) {
        0..6 => Action::Prune { shape, claims_first: rng.bool() },
        6..8 => Action::PruneNamespace,
        8 => Action::ChangeTeam,
        _ => Action::DeleteClaim { claim: pick(rng, shape.claims()), is_approved: rng.bool() },
    }
}

fn anything(rng: &mut Rng, shape: Shape) -> Action {
    use {Command::*, Trouble::*};
    match rng.u8(..21) {
        0..6 => Action::Run {
            user: pick(rng, &[ADMINISTRATOR, TEAM]),
            command: pick(
                rng,
                &[
                    RestoreAll,
                    RestoreAll,
                    RestoreVolume,
                    PurgeAll,
                    PurgeLatest,
                    ExtendAll,
                    Replace,
                    CancelAll,
                    DismissAll,
                ],
            ),
            killed_after_writes: (rng.u8(..3) == 0).then(|| rng.usize(1..8)),
        },
        6..9 => Action::Ask(pick(rng, &[Request::Restore, Request::Purge, Request::Nothing])),
        9..13 => {
            let trouble = pick(
                rng,
                &[Outage, Outage, WritesFail, ListsFail, NamespaceIsUnreadable, WatchesStall, VersionsGoBack],
            );
            Action::Suffer(trouble, pick(rng, &[1, 10, 60]))
        }
        13 => Action::DeleteKeptVolume,
        14 => Action::ShareKeptDisk,
        15 => Action::Protect { claim: pick(rng, shape.claims()), is_on: rng.bool() },
        16 => Action::RotatePassword,
        17 => Action::RestoreBackup(shape),
        18 => Action::Wait(rng.u64(..300)),
        19 => Action::UnlabelNode { claim: pick(rng, Shape::Database.claims()) },
        _ => loss(rng, shape),
    }
}

/// Prunes and reverts with nothing in their way, so that no promise is excused.
fn quiet(rng: &mut Rng, shape: Shape) -> Vec<Step> {
    let purge = Action::Run { user: ADMINISTRATOR, command: Command::PurgeLatest, killed_after_writes: None };
    let round = |_| {
        let variant = pick(rng, &[Variant::Usual, Variant::Larger, Variant::FreshStart, Variant::OneReplica]);
        let loss =
            if rng.u8(..4) == 0 { Action::PruneNamespace } else { Action::Prune { shape, claims_first: rng.bool() } };
        [Action::Deploy(shape, App::Billing, variant), loss]
            .into_iter()
            .chain((variant == Variant::FreshStart).then_some(purge))
    };
    (0..5).flat_map(round).map(Step::from).collect()
}

/// A few rounds of a loss and a deployment, with anything at all around them. One history in four is quiet.
pub fn generate(seed: u64) -> (Setup, Vec<Step>) {
    let rng = &mut Rng::with_seed(seed);
    let setup = Setup {
        seed,
        is_enforced: rng.u8(..5) > 0,
        scope: pick(rng, &["all", "all", "auto", "off"]),
        auto_restore: pick(rng, &["deployers", "deployers", "always"]),
    };
    let main = pick(rng, &Shape::ALL);
    if seed % 4 == 3 {
        return (setup, quiet(rng, main));
    }
    let mut steps = vec![deploy(rng, main).into()];
    for _ in 0..4 {
        let shape = if rng.u8(..4) == 0 { pick(rng, &Shape::ALL) } else { main };
        for part in [loss, deploy] {
            let before = (0..rng.usize(..3)).map(|_| anything(rng, shape)).collect::<Vec<_>>();
            for action in before.into_iter().chain([part(rng, shape)]) {
                let landing =
                    pick(rng, &[[Landing::AtOnce; 4].as_slice(), &[Landing::Late(3), Landing::Refused]].concat());
                steps.push(Step { action, landing, pause: rng.bool().then(|| pick(rng, &[0, 60, 150, 1500])) });
            }
        }
    }
    (setup, steps)
}
