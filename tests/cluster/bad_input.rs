//! What is sent to the port by something other than a well-behaved API server.

use std::io::Read;

use holdfast_support::manifests::*;
use holdfast_support::wire::head;
use holdfast_support::{Value, json};

use crate::cluster;

fn review(patch: Value) -> Value {
    with(pod_creation_review("nowhere", &pod("app", &[])), patch)
}

#[test]
fn a_bad_review_gets_a_clear_4xx_and_the_server_goes_on() {
    let server = cluster().server();
    let nested = format!("{}{}", "[".repeat(1_000_000), "]".repeat(1_000_000));
    let request = |patch: Value| review(json!({"request": patch})).to_string();
    for (body, cause) in [
        (String::new(), "not a JSON AdmissionReview"),
        (r#"{"apiVersion": "#.into(), "not a JSON AdmissionReview"),
        ("null".into(), "not a JSON AdmissionReview"),
        (review(json!({"apiVersion": "admission.k8s.io/v1beta1"})).to_string(), "v1beta1"),
        (review(json!({"request": null})).to_string(), "request is missing"),
        (request(json!({"uid": ""})), "request.uid is missing"),
        (request(json!({"namespace": ""})), "request.namespace is missing"),
        (request(json!({"operation": "DELETE", "oldObject": null})), "request.oldObject is missing"),
        (request(json!({"object": null})), "request.object is missing"),
        (request(json!({"object": {"spec": {"volumes": vec![json!({}); 5000]}}})), "at most 4096"),
        (request(json!({"userInfo": {"username": "x".repeat(5000)}})), "longer than"),
        (request(json!({"extra": "NESTED"})).replace("\"NESTED\"", &nested), "nested"),
    ] {
        for path in ["/validate", "/mutate"] {
            let (status, answer) = server.connect().post(path, body.as_bytes()).unwrap();
            assert!(status == 400 && answer.contains(cause), "{cause}: {status} {answer}");
        }
    }
    for (head, status) in [
        (head("/validate", "application/yaml", 0), 415),
        (head("/validate", "application/json", (8 << 20) + 1), 413),
        (head("/other", "application/json", 0), 404),
        ("GET /validate HTTP/1.1\r\nHost: x\r\n\r\n".into(), 405),
        ("not HTTP at all\r\n\r\n".into(), 400),
    ] {
        let mut connection = server.connect();
        connection.write(head.as_bytes()).unwrap();
        assert_eq!(connection.response().unwrap().0, status, "{head}");
    }
    assert_eq!(server.review("/validate", &review(json!({})))["allowed"], true);
}

#[test]
fn a_body_of_unknown_length_is_cut_off_at_the_limit() {
    let mut connection = cluster().server().connect();
    connection.write(b"POST /validate HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
    let mebibyte = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    connection.write((mebibyte.repeat(8) + "1\r\n \r\n").as_bytes()).unwrap();
    assert_eq!(connection.response().unwrap().0, 413);
}

#[test]
fn unknown_fields_and_resources_pass() {
    for request in [
        json!({"future": {"field": 1}, "object": {"spec": {"future": [1]}}}),
        json!({"resource": {"group": "example.com", "resource": "pods"}, "object": {"spec": "any shape"}}),
        json!({"operation": "CONNECT", "subResource": "exec"}),
    ] {
        for path in ["/validate", "/mutate"] {
            let response = cluster().server().review(path, &review(json!({"request": request})));
            assert_eq!(response, json!({"uid": "direct", "allowed": true}));
        }
    }
}

#[test]
fn a_stalled_client_is_closed_at_whichever_point_it_stalls() {
    let server = cluster().server();
    let mut silent =
        [server.port, server.admin_port].map(|port| std::net::TcpStream::connect(("127.0.0.1", port)).unwrap());
    let (mut in_headers, mut in_body) = (server.connect(), server.connect());
    in_headers.write(b"POST /validate HTTP/1.1\r\nHo").unwrap();
    in_body.write((head("/validate", "application/json", 100) + "{").as_bytes()).unwrap();
    assert_eq!(in_body.response().unwrap().0, 408);
    assert!(in_body.is_closed_on_us() && in_headers.is_closed_on_us());
    for socket in &mut silent {
        socket.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
}
