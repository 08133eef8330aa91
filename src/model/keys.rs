//! The labels, annotations and finalizers that Holdfast reads or writes.

pub const PREFIX: &str = "holdfast.dev/";

pub const MODE: &str = "holdfast.dev/mode";
pub const PROTECT: &str = "holdfast.dev/protect";
pub const TRASH_SCOPE: &str = "holdfast.dev/trash";
pub const RETENTION: &str = "holdfast.dev/retention";
pub const AUTO_RESTORE: &str = "holdfast.dev/auto-restore";
pub const KEPT_FROM: &str = "holdfast.dev/kept-from";
/// On a volume: the chart's admission policy holds it when its claim goes.
pub const COVERED: &str = "holdfast.dev/covered";
/// On the ConfigMap in which `resize` has saved a StatefulSet.
pub const RESIZING: &str = "holdfast.dev/resizing";
/// On a ConfigMap of the history, which has the number of its week in the annotation.
pub const HISTORY: &str = "holdfast.dev/history";
pub const HISTORY_WEEK: &str = "holdfast.dev/week";

pub const APPROVE: &str = "holdfast.dev/approve-deletion";
pub const APPROVED_BY: &str = "holdfast.dev/approved-by";
pub const APPROVED_AT: &str = "holdfast.dev/approved-at";
pub const APPROVAL_REASON: &str = "holdfast.dev/approval-reason";
/// On a terminating claim, with the next two: who was let through by an approval, an exemption or a warning.
pub const REQUESTED_BY: &str = "holdfast.dev/deletion-requested-by";
pub const REQUESTED_AT: &str = "holdfast.dev/deletion-requested-at";
pub const REQUESTED_WHY: &str = "holdfast.dev/deletion-reason";
/// On a claim, a volume or a StatefulSet, with the next: who was last refused its deletion.
pub const REFUSED_BY: &str = "holdfast.dev/refused-deletion-by";
pub const REFUSED_AT: &str = "holdfast.dev/refused-deletion-at";
/// The UIDs of the claim's owners at that time.
pub const REFUSED_OWNERS: &str = "holdfast.dev/refused-deletion-owners";
/// On a claim: what its workloads meant to it when one of them was deleted.
pub const WORKLOAD_NOTE: &str = "holdfast.dev/workload";
/// On a namespace that a deployer has made again: the UIDs that it had before, with commas between them.
pub const EARLIER_NAMESPACES: &str = "holdfast.dev/earlier-namespaces";
/// On a volume, like the next: when someone purged it, or set its reclaim policy back. It is then not kept again at
/// once.
pub const PURGED_AT: &str = "holdfast.dev/purged-at";
pub const SET_BACK_AT: &str = "holdfast.dev/set-back-at";
/// On a restored volume: when it would have expired, and `extended` after that if an administrator had set that time.
pub const KEPT_UNTIL: &str = "holdfast.dev/kept-until";
/// On a covered volume: the trash record that it gets if it is held.
pub const COVERED_RECORD: &str = "holdfast.dev/covered-record";
/// When a deletion found no room in the trash, and took the volume's mark off.
pub const NO_ROOM_AT: &str = "holdfast.dev/no-room-at";
/// On a pod: the claims that it was warned of.
pub const TERMINATING_CLAIMS: &str = "holdfast.dev/terminating-claims";
pub const TRASH_RECORD: &str = "holdfast.dev/trash-record";
/// On the copy of a Secret.
pub const SECRET_RECORD: &str = "holdfast.dev/secret-record";
/// On a live claim: the names of its disk's Secrets that now have other data than the disk was used with.
pub const CHANGED_SECRETS: &str = "holdfast.dev/changed-secrets";
/// The same for those that are gone.
pub const MISSING_SECRETS: &str = "holdfast.dev/missing-secrets";
/// On a volume that is set aside: the volume that its disk was moved from, and the UID of the claim that it is kept
/// for.
pub const SET_ASIDE: &str = "holdfast.dev/set-aside";
/// On a volume that a disk was moved to: the name of the first volume that the disk had.
pub const MOVED_FROM: &str = "holdfast.dev/moved-from";
/// On a KeptVolume or a DiskRequest: the stamp of its request.
pub const REQUEST: &str = "holdfast.dev/request";
pub const RESTORED_AT: &str = "holdfast.dev/restored-at";
/// On a restored claim: when the deletion that was undone took place.
pub const UNDID: &str = "holdfast.dev/undid-deletion-at";
/// On a claim that was restored under another name: its old name, labels and owners.
pub const ORIGINAL: &str = "holdfast.dev/original";
/// On an Event: the audit record of what it tells.
pub const AUDIT_RECORD: &str = "holdfast.dev/audit-record";
/// On a set or a claim: its last repair.
pub const WOKEN_AT: &str = "holdfast.dev/woken-at";

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// On a claim that did not name its volume itself.
pub const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// On whatever a Velero restore has made.
pub const VELERO_RESTORE: &str = "velero.io/restore-name";
pub const CLAIM_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_PROTECTION: &str = "kubernetes.io/pv-protection";
pub const SNAPSHOT_SOURCE: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
pub const ASKED_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// On a pod or a claim, while `restore` must keep its StatefulSet from making a new claim.
pub const RESTORING: &str = "holdfast.dev/restoring";
/// The finalizers that keep a volume's object until its disk is destroyed: CSI's, and the in-tree plugins'.
pub const PROVISIONER_FINALIZERS: [&str; 2] =
    ["external-provisioner.volume.kubernetes.io/finalizer", "kubernetes.io/pv-controller"];
/// vcluster's label and annotation on a volume that only stands for one of the host cluster's.
pub const VCLUSTER_FAKE: &str = "vcluster.loft.sh/fake-pv";
pub const VCLUSTER_HOST: &str = "vcluster.loft.sh/host-pv";
pub const ORPHAN: &str = "orphan";
pub const LAST_APPLIED: &str = "/last-applied-configuration";
