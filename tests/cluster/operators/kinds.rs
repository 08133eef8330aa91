//! Kinds that are added, come and go, or may not be read.

use holdfast_support::eventually;

use super::*;

const WIDGET: &str = "Widget.example.com";

#[test]
fn a_kind_that_is_unknown_draws_a_warning_and_three_lines_of_config_make_that_a_refusal() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let ns = cluster.namespace();
    let widget = ns.custom_resource(WIDGET, "db", json!({}));
    let [volume, ..] = ["a", "b", "c"].map(|claim| owned_claim(&ns, claim, &widget));
    assert!(ns.delete("pvc/a").warns("claim-needed").contains("belongs to Widget db"));
    ns.assert_in_trash(&volume);
    let operator = operator_of(&ns, WIDGET);
    operator.delete_dry("pvc/b").passes_into_the_trash();

    let entry = json!({"group": "example.com", "kind": "Widget", "ownsClaims": true});
    cluster.install(json!({"config": {"workloads": [entry]}}));
    eventually("the refusal", || ns.delete_dry("pvc/b").message().contains("Widget db needs"));
    operator.delete_dry("pvc/b").ok();
    cluster.install(json!({"config": {"workloads": [entry], "exempt": {"operators": false}}}));
    operator.delete_dry("pvc/b").refused_by("claim-needed");

    // What is labelled fails closed, and nothing else does.
    ns.custom_resource(WIDGET, "labelled", json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}}}));
    cluster.stop_server();
    ns.delete_dry(&path(&ns, WIDGET, "labelled")).fails_closed();
    ns.delete(&format!("{}?propagationPolicy=Orphan&dryRun=All", path(&ns, WIDGET, "labelled"))).ok();
    ns.delete_dry(&path(&ns, WIDGET, "db")).ok();
}

#[test]
fn a_crd_may_come_go_or_be_unreadable_and_costs_no_read_while_it_is_missing() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    ns.bound_claim("unused");
    let (started, before) = (std::time::Instant::now(), server.requests("get", "discovery"));
    for _ in 0..20 {
        ns.create_dry(&pod("app", &["unused"])).passes_quietly();
        ns.delete_dry("pvc/unused").passes_into_the_trash();
    }
    assert!(server.requests("get", "discovery") - before <= 1.0 + (started.elapsed().as_secs() / 60) as f64);
    for resource in ["clusters", "strimzipodsets", "virtualmachines", "rollouts", "clonesets"] {
        assert_eq!(server.metric("api_requests_total", &[&format!("\"{resource}\"")]), 0.0);
    }

    owned_claim(&ns, "pg-1", &ns.custom_resource(POSTGRES, "pg", json!({})));
    ns.delete_dry("pvc/pg-1").refused_by("claim-needed");
    let template = deployment("db", "unused")["spec"]["template"].clone();
    ns.custom_resource(ROLLOUT, "web", json!({"spec": {"template": template}}));
    eventually("the new kind to count", || ns.delete_dry("pvc/unused").message().contains("Rollout web"));

    let mut role = cluster.chart().one("ClusterRole").clone();
    let is_custom = |rule: &Value| ["argoproj.io", "postgresql.cnpg.io"].contains(&&*text(&rule["apiGroups"][0]));
    role["rules"].as_array_mut().unwrap().retain(|rule| !is_custom(rule));
    ns.apply(&role);
    eventually("the permission to go", || ns.delete_dry("pvc/unused").is_ok());
    ns.delete_dry("pvc/unused").passes_into_the_trash();
    assert!(ns.delete_dry("pvc/pg-1").warns("claim-needed").contains("belongs to Cluster pg"));

    ns.apply(cluster.chart().one("ClusterRole"));
    eventually("the permission to return", || !ns.delete_dry("pvc/unused").is_ok());
    ns.kubectl("delete crd/rollouts.argoproj.io").ok();
    ns.delete_dry("pvc/unused").passes_into_the_trash();
}
