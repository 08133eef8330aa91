//! What the deployer, a person, a team and a backup tool do for each step.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_support::manifests::{claim, statefulset, with, workload};
use holdfast_support::{Value, json, text};
use tokio::time::{Instant, sleep};

use crate::admission::{Landing, Reply, Verb, Write};
use crate::history::{Action, App, Request, Shape, Step, Trouble, Variant};
use crate::kubernetes::DRIVERS_LABEL;
use crate::oracle::{Owner, handle};
use crate::store::{is_terminating, name, phase, uid};
use crate::world::{ADMINISTRATOR, State, TEAM, World};

const DEPLOYER: &str = "system:serviceaccount:argocd:argocd-application-controller";
const BACKUP_TOOL: &str = "system:serviceaccount:velero:velero";
const THE_NAMESPACE: &str = "ns/shop";
/// After a trouble has ended, a replica may take this long to see all that has happened.
const CATCHING_UP: Duration = Duration::from_secs(30);

pub struct Actors {
    pub world: World,
    /// Which team has the namespace.
    team: Cell<u32>,
    repository: RefCell<HashMap<Shape, (App, Variant)>>,
    /// The deployer does one thing at a time, and so does whatever troubles Holdfast.
    deployer: tokio::sync::Mutex<()>,
    trouble: tokio::sync::Mutex<()>,
}

fn tracked(shape: Shape, source: &str, manifest: Value) -> Value {
    let metadata = match shape {
        Shape::Database => json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("{source}:object")}}),
        Shape::Web => {
            json!({"labels": {"kustomize.toolkit.fluxcd.io/name": source, "kustomize.toolkit.fluxcd.io/namespace": "flux"}})
        }
    };
    with(manifest, json!({"metadata": metadata}))
}

impl Actors {
    pub fn new(world: World) -> Self {
        let (team, repository, deployer, trouble) = Default::default();
        Self { world, team, repository, deployer, trouble }
    }

    pub async fn take(&self, Step { action, landing, .. }: Step) {
        let world = &self.world;
        world.lock().oracle.tell(world.now(), &format!("{action:?}, landing {landing:?}"));
        match action {
            Action::Deploy(shape, app, variant) => self.deploy(shape, app, variant, landing).await,
            Action::Prune { shape, claims_first } => {
                let _turn = self.deployer.lock().await;
                self.prune(shape, claims_first, landing).await;
            }
            Action::PruneNamespace => self.prune_namespace(landing).await,
            Action::ChangeTeam => self.change_team().await,
            Action::DeleteClaim { claim, is_approved } => self.delete_claim(claim, is_approved, landing).await,
            Action::DeleteKeptVolume => self.delete_kept_volume(landing).await,
            Action::ShareKeptDisk => self.share_kept_disk().await,
            Action::Protect { claim, is_on } => self.protect(claim, is_on).await,
            Action::RotatePassword => self.rotate_password().await,
            Action::UnlabelNode { claim } => self.unlabel_node(claim, landing).await,
            Action::RestoreBackup(shape) => self.restore_backup(shape).await,
            Action::Run { user, command, killed_after_writes } => {
                world.run_command(user, command, killed_after_writes).await
            }
            Action::Ask(request) => self.ask(request).await,
            Action::Suffer(trouble, seconds) => self.suffer(trouble, Duration::from_secs(seconds)).await,
            Action::Wait(seconds) => sleep(Duration::from_secs(seconds)).await,
        }
    }

    async fn send(&self, user: &str, verb: Verb, object: &str, body: Value, landing: Landing) -> Reply {
        let reply = self.world.write(Write { landing, ..Write::new(user, verb, object, body) }).await;
        if !reply.is_ok() && reply.code != 404 {
            self.world.lock().oracle.tell(self.world.now(), &format!("    {object}: {}", text(&reply.body["message"])));
        }
        reply
    }

    fn has(&self, object: &str) -> bool {
        self.world.lock().store.get(object).is_some()
    }

    fn manifests(&self, shape: Shape, app: App, variant: Variant) -> Vec<(String, Value)> {
        let size = if variant == Variant::Larger { "2Gi" } else { "1Gi" };
        let labels = match variant {
            Variant::FreshStart => json!({"holdfast.dev/auto-restore": "off"}),
            _ => json!({"tier": "gold"}),
        };
        let claim = |name: &str| {
            with(
                claim(name, "fast"),
                json!({"metadata": {"labels": labels}, "spec": {"resources": {"requests": {"storage": size}}}}),
            )
        };
        let (object, mut main) = match shape {
            Shape::Database => {
                let policy = if variant == Variant::ClaimsStay { "Retain" } else { "Delete" };
                let spec = json!({"volumeClaimTemplates": [claim("data"), claim("wal")], "persistentVolumeClaimRetentionPolicy": {"whenDeleted": policy}});
                (
                    "sts/db",
                    with(
                        statefulset("db", if variant == Variant::OneReplica { 1 } else { 2 }, "fast"),
                        json!({"spec": spec}),
                    ),
                )
            }
            Shape::Web => {
                ("deploy/web", with(workload("Deployment", "web", shape.claims()), json!({"spec": {"replicas": 1}})))
            }
        };
        if shape == Shape::Database || variant == Variant::ReadsPassword {
            main["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "db"}}]);
        }
        if self.world.setup.scope == "off" {
            main["metadata"]["labels"]["holdfast.dev/trash"] = json!("all");
        }
        let claims =
            shape.claims().iter().filter(|_| shape == Shape::Web).map(|name| (format!("pvc/{name}"), claim(name)));
        let password = json!({"type": "Opaque", "data": self.new_password()});
        let has_password = main["spec"]["template"]["spec"]["containers"][0]["envFrom"].is_array();
        let secret = (has_password && !self.has("secret/db")).then_some(("secret/db".into(), password));
        let all = secret.into_iter().chain(claims).chain([(object.into(), main)]);
        all.map(|(object, manifest)| (object, tracked(shape, &format!("{app:?}"), manifest))).collect()
    }

    fn new_password(&self) -> Value {
        json!({"password": BASE64_STANDARD.encode(self.world.lock().store.next_serial().to_string())})
    }

    async fn deploy(&self, shape: Shape, app: App, variant: Variant, landing: Landing) {
        let _turn = self.deployer.lock().await;
        if self.repository.borrow().contains_key(&shape) {
            return;
        }
        self.repository.borrow_mut().insert(shape, (app, variant));
        {
            let (State { oracle, store, .. }, owner) = (&mut *self.world.lock(), Owner(app, self.team.get()));
            oracle.declared.insert(shape, owner);
            // Kubernetes itself gives the claims that are still there to whoever names them.
            for claim in shape.claims() {
                oracle
                    .disk_of(store, claim)
                    .into_iter()
                    .for_each(|disk| disk.owner.take_if(|it| *it != owner).map_or((), drop));
            }
            if variant == Variant::FreshStart || oracle.disks.values().any(|disk| disk.owner != Some(owner)) {
                oracle.excuse_returns();
            }
        }
        self.sync(shape, landing).await;
    }

    /// Creates what is missing of an application.
    async fn sync(&self, shape: Shape, landing: Landing) {
        let Some((app, variant)) = self.repository.borrow().get(&shape).copied() else { return };
        self.world.within(120, |state| !state.store.get(THE_NAMESPACE).is_some_and(is_terminating)).await;
        if !self.has(THE_NAMESPACE) {
            let namespace = tracked(Shape::Web, &format!("tenant-{}", self.team.get()), json!({}));
            self.send(DEPLOYER, Verb::Create, THE_NAMESPACE, namespace, Landing::AtOnce).await;
        }
        for (object, manifest) in self.manifests(shape, app, variant) {
            match self.has(&object) {
                true if object.starts_with("pvc/") => {
                    self.send(
                        DEPLOYER,
                        Verb::Patch,
                        &object,
                        json!({"metadata": manifest["metadata"]}),
                        Landing::AtOnce,
                    )
                    .await;
                }
                true => {}
                false => drop(self.send(DEPLOYER, Verb::Create, &object, manifest, landing).await),
            }
        }
    }

    /// The deployer's next interval.
    pub async fn sync_all(&self) {
        let _turn = self.deployer.lock().await;
        for shape in Shape::ALL {
            self.sync(shape, Landing::AtOnce).await;
        }
    }

    /// Deletes as a deployer does, which tries again. A correct change must pass at once.
    async fn prune_object(&self, object: &str, mut landing: Landing) {
        for _ in 0..30 {
            let began = self.world.now();
            let reply = self.send(DEPLOYER, Verb::Delete, object, json!({}), landing).await;
            let message = reply.body["message"].as_str().unwrap_or_default();
            if reply.is_ok() || reply.code == 404 {
                return;
            } else if message.contains("[protected]") {
                self.unprotect().await;
            } else if std::mem::take(&mut landing) != Landing::Refused {
                let oracle = &mut self.world.lock().oracle;
                oracle.check(began <= oracle.troubled_until, || {
                    format!("4: the prune of {object} was refused: {message}")
                });
            }
            sleep(Duration::from_secs(5)).await;
        }
    }

    async fn prune(&self, shape: Shape, claims_first: bool, landing: Landing) {
        if self.repository.borrow_mut().remove(&shape).is_none() {
            return;
        }
        let mut objects = match shape {
            Shape::Database => ["sts/db"].as_slice(),
            Shape::Web if claims_first => &["pvc/uploads", "pvc/index", "deploy/web"],
            Shape::Web => &["deploy/web", "pvc/uploads", "pvc/index"],
        }
        .to_vec();
        if !self.repository.borrow().values().any(|(_, variant)| *variant == Variant::ReadsPassword)
            && !self.repository.borrow().contains_key(&Shape::Database)
        {
            objects.insert(if claims_first { objects.len() } else { 0 }, "secret/db");
        }
        for object in objects {
            self.prune_object(object, landing).await;
        }
        self.world.lock().oracle.declared.remove(&shape);
    }

    pub async fn prune_namespace(&self, landing: Landing) {
        let _turn = self.deployer.lock().await;
        for shape in Shape::ALL {
            self.prune(shape, true, landing).await;
        }
        self.prune_object(THE_NAMESPACE, landing).await;
        // A claim's review could not know that its namespace would go, and one that a person made has no source.
        let oracle = &mut self.world.lock().oracle;
        if self.team.get() > 0 || oracle.is_restore_asked {
            oracle.excuse_returns();
        }
    }

    async fn change_team(&self) {
        let _turn = self.deployer.lock().await;
        if !self.send(ADMINISTRATOR, Verb::Delete, THE_NAMESPACE, json!({}), Landing::AtOnce).await.is_ok() {
            return;
        }
        self.repository.take();
        self.world.lock().oracle.declared.clear();
        self.world.within(300, |state| state.store.get(THE_NAMESPACE).is_none()).await;
        self.team.update(|team| team + 1);
        // It copies the labels of the old namespace.
        self.send(
            ADMINISTRATOR,
            Verb::Create,
            THE_NAMESPACE,
            tracked(Shape::Web, "tenant-0", json!({})),
            Landing::AtOnce,
        )
        .await;
        self.send(
            ADMINISTRATOR,
            Verb::Patch,
            THE_NAMESPACE,
            json!({"metadata": {"labels": {"team": "new"}}}),
            Landing::AtOnce,
        )
        .await;
        self.world.lock().oracle.excuse_returns();
    }

    async fn approve(&self, user: &str, object: &str) {
        let Some(uid) = self.world.lock().store.get(object).map(|found| uid(found).to_owned()) else { return };
        let approval = json!({"metadata": {"annotations": {"holdfast.dev/approve-deletion": uid}}});
        self.send(user, Verb::Patch, object, approval, Landing::AtOnce).await;
    }

    async fn delete_claim(&self, claim: &str, is_approved: bool, landing: Landing) {
        let (object, began) = (format!("pvc/{claim}"), self.world.now());
        let is_live =
            |state: &State| state.store.get(&object).filter(|it| !is_terminating(it) && phase(it) == "Bound").cloned();
        let Some(live) = is_live(&self.world.lock()) else { return };
        // If the deployer deletes it too, either may count.
        let is_alone = self.deployer.try_lock().is_ok();
        if is_approved {
            self.world.note_approval(claim);
            self.approve(TEAM, &object).await;
        }
        let reply =
            self.send(TEAM, Verb::Delete, &object, json!({"preconditions": {"uid": uid(&live)}}), landing).await;
        {
            let State { oracle, store, .. } = &mut *self.world.lock();
            oracle.excuse_returns();
            let is_seen = is_alone
                && self.deployer.try_lock().is_ok()
                && !reply.warnings.is_empty()
                && oracle.troubled_until < began;
            if let Some(disk) = oracle.disk_of(store, claim).filter(|_| is_seen) {
                disk.is_given_up |= is_approved;
                disk.is_typed |= !is_approved && reply.is_ok();
            }
        }
        // The claim goes only once its pod has been restarted.
        let pod = claim.split_once('-').map_or("web", |(_, pod)| pod);
        if reply.is_ok() {
            self.send(TEAM, Verb::Delete, &format!("pod/{pod}"), json!({}), Landing::AtOnce).await;
        }
    }

    async fn delete_kept_volume(&self, landing: Landing) {
        let Some(volume) = self.world.lost_volumes().pop() else { return };
        let object = format!("pv/{}", name(&volume));
        self.approve(ADMINISTRATOR, &object).await;
        if self.send(ADMINISTRATOR, Verb::Delete, &object, json!({}), landing).await.is_ok() {
            let oracle = &mut self.world.lock().oracle;
            oracle.excuse_returns();
            let is_unseen = self.world.now() <= oracle.troubled_until;
            if let Some(disk) = oracle.disks.get_mut(&handle(&volume)) {
                (disk.is_condemned, disk.is_left_behind) = (true, disk.is_left_behind || is_unseen);
            }
        }
    }

    async fn share_kept_disk(&self) {
        let Some(volume) = self.world.lost_volumes().pop() else { return };
        let spec = json!({"csi": volume["spec"]["csi"], "persistentVolumeReclaimPolicy": "Retain", "capacity": {"storage": "1Gi"}});
        // A disk that is about to be destroyed cannot be saved by this.
        let is_safe = |state: &State| {
            let disk = state.oracle.disks.get(&handle(&volume));
            disk.is_some_and(|disk| {
                !disk.is_condemned && disk.kept_until > Some(self.world.now() + Duration::from_secs(5))
            })
        };
        if is_safe(&self.world.lock()) {
            self.send(ADMINISTRATOR, Verb::Create, "pv/second", json!({"spec": spec}), Landing::AtOnce).await;
        }
    }

    async fn unlabel_node(&self, claim: &str, landing: Landing) {
        let _turn = self.trouble.lock().await;
        let label = async |value: Option<&str>| {
            let patch = json!({"metadata": {"labels": {DRIVERS_LABEL: value}}});
            self.send(ADMINISTRATOR, Verb::Patch, "node/node", patch, Landing::AtOnce).await
        };
        label(None).await;
        let dead = self.world.hazards().await.into_iter().find(|found| found["hazard"] == "dead-node-volume");
        self.world.lock().oracle.check(dead.is_none(), || format!("5: a live node is called dead: {dead:?}"));
        self.delete_claim(claim, false, landing).await;
        label(Some("node")).await;
    }

    async fn protect(&self, claim: &str, is_on: bool) {
        let patch = json!({"metadata": {"labels": {"holdfast.dev/protect": is_on.then_some("true")}}});
        self.send(TEAM, Verb::Patch, &format!("pvc/{claim}"), patch, Landing::AtOnce).await;
    }

    pub async fn unprotect(&self) {
        for claim in Shape::ALL.map(Shape::claims).concat() {
            self.protect(claim, false).await;
        }
    }

    /// Changes the password in the Secret and in every disk that is mounted, if they agree.
    async fn rotate_password(&self) {
        let (_turn, new) = (self.deployer.lock().await, self.new_password());
        let old = self.world.lock().store.get("secret/db").map(|secret| secret["data"].clone());
        if !self.world.lock().is_running() || !self.world.lock().locked_out().is_empty() || !self.has("sts/db") {
            return;
        }
        // A Secret's times are in whole seconds.
        sleep(Duration::from_secs(1)).await;
        self.send(TEAM, Verb::Patch, "secret/db", json!({"data": new}), Landing::AtOnce).await;
        let oracle = &mut self.world.lock().oracle;
        for disk in oracle.disks.values_mut().filter(|disk| disk.released_at.is_none() && disk.password == old) {
            disk.password = Some(new.clone());
        }
    }

    async fn restore_backup(&self, shape: Shape) {
        self.world.lock().oracle.excuse_returns();
        for name in shape.claims() {
            let manifest =
                with(claim(name, "fast"), json!({"metadata": {"labels": {"velero.io/restore-name": "nightly"}}}));
            self.send(
                BACKUP_TOOL,
                Verb::Create,
                &format!("pvc/{name}"),
                tracked(shape, "Billing", manifest),
                Landing::AtOnce,
            )
            .await;
        }
    }

    async fn ask(&self, request: Request) {
        let views: Vec<Value> = self.world.lock().store.all("kept").cloned().collect();
        for view in views {
            let spec = request.spec(&text(&view["status"]["claim"]));
            self.world.note_request(request == Request::Restore, request == Request::Purge);
            self.send(TEAM, Verb::Patch, &format!("kept/{}", name(&view)), json!({"spec": spec}), Landing::AtOnce)
                .await;
        }
    }

    async fn suffer(&self, trouble: Trouble, length: Duration) {
        let (_turn, world) = (self.trouble.lock().await, &self.world);
        {
            let State { oracle, troubles, store, .. } = &mut *world.lock();
            oracle.troubled_until = world.now() + length + CATCHING_UP;
            oracle.excuse_returns();
            match trouble {
                Trouble::WritesFail => troubles.failing = Some(["PATCH", ""]),
                Trouble::ListsFail => troubles.failing = Some(["GET", "/shop/deployments"]),
                Trouble::NamespaceIsUnreadable => troubles.failing = Some(["GET", "/namespaces/shop "]),
                Trouble::WatchesStall => troubles.watches_stall_until = Some(Instant::now() + length),
                Trouble::VersionsGoBack => store.renumber(),
                Trouble::Outage => {}
            }
        }
        world.changed.send_replace(());
        (trouble == Trouble::Outage).then(|| world.kill_replica());
        sleep(length).await;
        (trouble == Trouble::Outage).then(|| world.start_replica());
        world.lock().troubles.failing = None;
    }
}
