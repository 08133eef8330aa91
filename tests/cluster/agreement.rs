//! The chart and the server each say who the control plane is, who is exempt, what each rule does by default and
//! what fails closed. They must say the same.

use holdfast_support::control_plane::Options;
use holdfast_support::manifests::*;
use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, Setup, eventually, in_parallel, json};

/// Name, group, and whether that is a person or tool.
const USERS: [(&str, &str, bool); 22] = [
    ("developer", "", true),
    ("system:kube-controller-manager", "", false),
    ("system:kube-scheduler", "", false),
    ("system:apiserver", "", false),
    ("system:node:a", "system:nodes", false),
    ("system:serviceaccount:kube-system:generic-garbage-collector", "", false),
    ("system:serviceaccount:kube-system:pod-garbage-collector", "", false),
    ("system:serviceaccount:kube-system:persistent-volume-binder", "", false),
    ("system:serviceaccount:kube-system:namespace-controller", "", false),
    ("system:serviceaccount:kube-system:statefulset-controller", "", false),
    ("system:serviceaccount:kube-system:pvc-protection-controller", "", false),
    ("system:serviceaccount:kube-system:pv-protection-controller", "", false),
    ("system:serviceaccount:kube-system:node-controller", "", false),
    ("system:serviceaccount:kube-system:helm-controller", "", true),
    ("system:serviceaccount:other:namespace-controller", "", true),
    ("system:kube-scheduler-2", "", true),
    ("system:serviceaccount:db:operator-1", "", false),
    ("system:serviceaccount:db:operator-10", "", true),
    ("it's (odd)+x", "", false),
    ("it's odddx", "", true),
    ("dba", "db.admins", false),
    ("dba", "dbXadmins", true),
];

#[test]
fn a_server_that_is_down_and_one_whose_reads_fail_refuse_the_same_requests() {
    let cluster = Cluster::bare(Setup {
        plane: Options { without_controllers: true, ..Options::default() },
        ..crate::behind_proxy()
    });
    let protect = json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}}});
    let (plain, lenient) = (cluster.namespace(), cluster.namespace().with("mode", "warn").with("protect", "true"));
    let strict = cluster.namespace().with("mode", "enforce");
    let mut requests = vec![
        (&plain, "pv/bound".to_owned()),
        (&plain, "pv/free".into()),
        (&plain, plain.object()),
        (&lenient, lenient.object()),
    ];
    for ns in [&plain, &lenient, &strict] {
        ns.create(&claim("data", "")).ok();
        ns.create(&with(claim("labelled", ""), protect.clone())).ok();
        ns.create(&with(statefulset("db", 1, ""), protect.clone())).ok();
        requests.extend(
            ["pvc/data", "pvc/labelled", "sts/db", "sts/db?propagationPolicy=Orphan"]
                .map(|object| (ns, object.to_owned())),
        );
    }
    plain.create(&volume("free", "", "1Gi")).ok();
    plain
        .create(&with(
            volume("bound", "", "1Gi"),
            json!({"spec": {"claimRef": {"namespace": plain.name, "name": "data"}}}),
        ))
        .ok();
    plain.patch("pv/bound/status", json!({"status": {"phase": "Bound"}})).ok();

    let exempt = json!({"users": ["system:serviceaccount:*:operator-?", "it's (odd)+?"], "groups": ["db.admins"]});
    for (config, refused_to_a_person) in [
        (json!({}), 10),
        (json!({"mode": "audit"}), 2),
        (json!({"rules": {"claim-needed": "warn", "volume-bound": "warn"}}), 9),
        (json!({"rules": {"claim-needed": "warn", "claim-in-use": "off", "protected": "warn"}}), 1),
    ] {
        cluster.proxy().heal();
        cluster.install(
            json!({"config": with(config.clone(), json!({"exempt": exempt})), "webhook": {"failClosed": true}}),
        );
        let refused = |(name, group, _): (&str, &str, bool)| -> Vec<String> {
            let groups: Vec<&str> = group.split_terminator(',').collect();
            let is_refused = |(ns, object): &&(&holdfast_support::Namespace, String)| {
                !ns.as_user(name, &groups)
                    .delete(&format!("{object}{}dryRun=All", if object.contains('?') { '&' } else { '?' }))
                    .is_ok()
            };
            requests.iter().filter(is_refused).map(|(ns, object)| format!("{} {object}", ns.name)).collect()
        };
        cluster.proxy().inject(|_| Fault::Status(403));
        let by_the_server = in_parallel(USERS.len(), 1, |user| refused(USERS[user]));
        cluster.stop_server();
        eventually("the registrations to be in force", || refused(USERS[0]).len() == refused_to_a_person);
        for (user, by_the_server) in USERS.into_iter().zip(by_the_server) {
            assert_eq!(refused(user), by_the_server, "{config}, {user:?}");
            assert_eq!(by_the_server.len(), if user.2 { refused_to_a_person } else { 0 }, "{config}, {user:?}");
        }
    }
}
