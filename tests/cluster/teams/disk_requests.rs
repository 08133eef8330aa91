//! DiskRequests as objects: who may make one, which count, and that they go.

use super::*;

#[test]
fn a_request_counts_in_its_makers_name_and_a_copy_of_it_does_not() {
    let team = Team::new(cluster(), "edit");
    let [own, other] = ["own", "other"].map(|claim| team.bound_claim(claim));
    assert_eq!(team.request(json!({"spec": team.keep("own")}))["refused"], false);
    assert_eq!(team.get(&format!("kept/{own}"))["status"]["keptBy"], MEMBER);

    let annotations = team.list("request")[0]["metadata"]["annotations"].take();
    let answer = team.request(json!({"metadata": {"annotations": annotations}, "spec": team.keep("other")}));
    assert!(answer["refused"] == true && text(&answer["message"]).contains("a copy") && !team.is_kept(&other));
}

#[test]
fn a_request_is_one_thing_for_good_and_holds_nothing_up() {
    let team = Team::new(cluster(), "edit");
    let volume = team.bound_claim("data");
    let request = |spec: Value| json!({"kind": "DiskRequest", "metadata": {"name": "ask", "finalizers": ["example.com/stuck"]}, "spec": spec});
    for spec in [
        json!({}),
        json!({"keep": team.keep("data")["keep"], "show": {}}),
        with(team.keep("data"), json!({"keep": {"claim": "../x"}})),
    ] {
        assert_eq!(team.api.create(&request(spec.clone())).code, 422, "{spec}");
    }
    assert_eq!(team.grant("view", "viewer").create(&request(json!({"show": {}}))).code, 403);

    team.api.create(&request(with(team.keep("data"), json!({"keep": {"uid": "an-earlier-claim"}})))).ok();
    let answered = team.wait("request/ask", |it| it["status"].is_object());
    assert!(answered["metadata"]["finalizers"].is_null() && !team.is_kept(&volume));
    assert_eq!(team.patch("request/ask", json!({"spec": team.keep("data")})).code, 422);
    team.wait_gone("request/ask");
}
