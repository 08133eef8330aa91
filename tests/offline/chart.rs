//! What the chart renders.

use std::collections::HashSet;

use holdfast_support::chart::{Rendered, template};
use holdfast_support::{Value, items, json, text};

fn entries(chart: &Rendered) -> Vec<Value> {
    ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"]
        .iter()
        .flat_map(|kind| items(&chart.one(kind)["webhooks"]).to_vec())
        .collect()
}

fn everything() -> Value {
    let on = json!({"enabled": true, "labels": {"release": "prometheus"}});
    json!({
        "config": {"mode": false, "exempt": {"users": ["it's \"odd\" \\ (*)"]}},
        "excludedNamespaces": ["123"], "hostNetwork": true, "webhook": {"port": 10250}, "image": {"pullSecrets": ["pull"]},
        "certificates": {"mode": "cert-manager", "clientCA": "PEM"},
        "networkPolicy": {"enabled": true, "apiServerCIDRs": ["127.0.0.1/32"]},
        "monitoring": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on},
    })
}

#[test]
fn helm_3_and_4_render_the_same_objects_and_the_same_text_every_time() {
    for values in [json!({}), everything()] {
        let [third, fourth, again] = [3, 4, 4].map(|helm| template(helm, &values).ok().stdout);
        assert_eq!(fourth, again);
        let objects =
            |text: &str| serde_saphyr::from_multiple::<Value>(text).unwrap().into_iter().collect::<HashSet<_>>();
        assert_eq!(objects(&third), objects(&fourth));
        assert!(!fourth.contains("caBundle:") && !fourth.contains("kind: Secret"));
    }
}

#[test]
fn only_what_the_failure_policy_lists_fails_closed_and_no_value_changes_the_set_of_entries() {
    let all = |chart: &Rendered| entries(chart).iter().map(|entry| entry["name"].clone()).collect::<Vec<_>>();
    let usual = all(&Rendered::new(&json!({})));
    for (values, expected) in [
        (json!({}), "claims protected volumes"),
        (json!({"config": null}), "claims protected volumes"),
        (json!({"config": {"mode": "warn"}}), ""),
        (json!({"config": {"mode": "audit"}}), ""),
        (json!({"config": {"mode": false}}), ""),
        (json!({"config": {"mode": "audit"}, "webhook": {"failClosed": true}}), "claims"),
        (json!({"webhook": {"failClosed": false}}), ""),
        (json!({"config": {"rules": {"volume-bound": "warn", "protected": "off"}}}), "claims"),
    ] {
        let chart = Rendered::new(&values);
        let closed = entries(&chart).into_iter().filter(|entry| entry["failurePolicy"] == "Fail");
        let closed: Vec<String> = closed.map(|entry| text(&entry["name"]).replace(".holdfast.dev", "")).collect();
        assert_eq!(closed.join(" "), expected, "{values}");
        assert_eq!(all(&chart), usual);
    }
}

#[test]
fn the_server_can_delete_only_its_own_kinds_change_no_template_and_read_one_secret() {
    let chart = Rendered::new(&json!({}));
    for rule in ["ClusterRole", "Role"].iter().flat_map(|kind| items(&chart.one(kind)["rules"])) {
        let has =
            |field: &str, wanted: &[&str]| items(&rule[field]).iter().any(|found| wanted.contains(&&*text(found)));
        assert!(!has("verbs", &["deletecollection", "update", "*"]) && !has("resources", &["*"]), "{rule}");
        assert!(!has("verbs", &["delete"]) || rule["apiGroups"] == json!(["holdfast.dev"]), "{rule}");
        assert!(
            !(has("verbs", &["patch", "create"])
                && has("resources", &["pods", "statefulsets", "deployments", "cronjobs"])),
            "{rule}"
        );
        assert!(
            !has("resources", &["secrets", "validatingwebhookconfigurations"])
                || items(&rule["resourceNames"]).len() == 1,
            "{rule}"
        );
    }
    let with_files = Rendered::new(&everything());
    assert!(with_files.all("Role").all(|role| !role.to_string().contains("secrets")));
    let mut on_webhooks =
        items(&with_files.one("ClusterRole")["rules"]).iter().filter(|it| it.to_string().contains("webhook"));
    assert!(on_webhooks.all(|rule| rule["verbs"] == json!(["get", "list", "watch"])));
}

#[test]
fn only_trash_secrets_brings_a_webhook_for_secrets_or_a_permission_on_other_namespaces() {
    let mentions = |values: Value| {
        let chart = Rendered::new(&values);
        let objects = chart.all("ClusterRole").chain(chart.all("ValidatingWebhookConfiguration"));
        objects.filter(|object| object.to_string().contains("secrets")).count()
    };
    assert_eq!([json!({}), json!({"config": {"trash": {"secrets": true}}})].map(mentions), [0, 3]);
}

#[test]
fn one_value_removes_the_crd_and_every_permission_of_teams() {
    let chart = Rendered::new(&json!({"teams": {"enabled": false}}));
    let others = chart.0.iter().filter(|object| object["kind"] != "MutatingWebhookConfiguration");
    for object in others.map(Value::to_string) {
        assert!(
            ["keptvolume", "diskrequest", "aggregate-to", "system:authenticated"]
                .iter()
                .all(|word| !object.contains(word)),
            "{object}"
        );
    }
}

#[test]
fn a_misspelt_or_incomplete_value_is_named() {
    for (values, named) in [
        (json!({"replica": 3}), "replica"),
        (json!({"config": {"mode": "enforced"}}), "mode"),
        (json!({"config": {"rules": {"claim-neded": "warn"}}}), "claim-neded"),
        (json!({"config": {"trash": {"retention": "0s"}}}), "retention"),
        (json!({"config": {"trash": {"scope": "risky"}}}), "scope"),
        (json!({"config": {"trash": {"rememberFor": "1h"}}}), "rememberFor"),
        (json!({"certificates": {"mode": "existing"}}), "certificates."),
        (json!({"networkPolicy": {"enabled": true}}), "apiServerCIDRs"),
    ] {
        template(4, &values).exits(1).says(named);
    }
}

#[test]
fn a_change_of_config_rolls_the_pods() {
    let pod = |values: Value| Rendered::new(&values).one("Deployment")["spec"]["template"].clone();
    assert_ne!(pod(json!({})), pod(json!({"config": {"trash": {"scope": "all"}}})));
}

#[test]
fn the_monitoring_objects_carry_the_files_and_find_the_service() {
    let chart = Rendered::new(&everything());
    let (monitor, service) = (chart.one("ServiceMonitor"), chart.one("Service"));
    assert!(
        monitor["spec"]["selector"]["matchLabels"]
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| service["metadata"]["labels"][key] == *value)
    );
    assert_eq!(items(&chart.one("PrometheusRule")["spec"]["groups"][0]["rules"]).len(), 8);
    let dashboard = chart.all("ConfigMap").find_map(|map| map["data"]["holdfast.json"].as_str()).unwrap();
    assert_eq!(serde_json::from_str::<Value>(dashboard).unwrap()["title"], "Holdfast");
}

#[test]
fn what_every_signed_in_user_may_read_names_nobody() {
    let exempt = json!({"users": ["alice"], "groups": ["bob's"], "operators": false});
    let chart = Rendered::new(&json!({"config": {"exempt": exempt, "trash": {"retention": "9h"}}}));
    let role = chart.all("Role").find(|role| role["metadata"]["name"] == "holdfast-config").unwrap();
    let is_readable = |map: &&Value| items(&role["rules"][0]["resourceNames"]).contains(&map["metadata"]["name"]);
    let published: String = chart.all("ConfigMap").filter(is_readable).map(Value::to_string).collect();
    let has = ["alice", "bob", "operators: false", "retention: 9h"].map(|part| published.contains(part));
    assert_eq!(has, [false, false, true, true]);
}

#[test]
fn no_webhook_looks_unsafe_to_gke_and_the_values_for_autopilot_name_no_volumes_where_it_rejects_them() {
    let chart = Rendered::new(&json!({"config": {"trash": {"secrets": true}}}));
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        for webhook in items(&chart.one(kind)["webhooks"]) {
            assert!(webhook["namespaceSelector"].to_string().contains("kube-node-lease"), "{webhook}");
            for rule in items(&webhook["rules"]) {
                assert!(rule["scope"] == "Cluster" || rule["scope"] == "Namespaced", "{rule}");
                assert!(!items(&rule["resources"]).contains(&json!("nodes")), "{rule}");
            }
        }
    }
    let autopilot = Rendered::new(&json!({"webhook": {"mutateVolumes": false}, "backstop": {"enabled": false}}));
    let policies = autopilot.all("ValidatingAdmissionPolicy").map(|policy| &policy["spec"]["matchConstraints"]);
    for named in policies.chain([&autopilot.one("MutatingWebhookConfiguration")["webhooks"]]) {
        assert!(!named.to_string().contains("\"persistentvolumes"), "{named}");
    }
}
