//! `make bench`: Holdfast beside a do-nothing webhook and OPA, on a real API server. The method is in
//! docs/performance.md.

mod busy;
mod chart;
mod deletions;
mod floor;
mod holds;
mod marks;
mod peers;
mod pods;
mod repair;
mod resizes;
mod restores;
mod returns;
mod reviews;
mod samples;
mod scale;
mod secrets;
mod teardown;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [role, port, chain, key] = arguments.as_slice()
        && role == "floor"
    {
        return floor::serve(port.parse().expect("a port"), chain, key);
    }
    let parts: [(&str, fn()); 13] = [
        ("reviews", reviews::run),
        ("scale", scale::run),
        ("commands", scale::run_commands),
        ("repair", repair::run),
        ("busy", busy::run),
        ("marks", marks::run),
        ("holds", holds::run),
        ("restores", restores::run),
        ("resizes", resizes::run),
        ("returns", returns::run),
        ("reverts", returns::run_reverts),
        ("secrets", secrets::run),
        ("teardown", teardown::run),
    ];
    let is_known = |argument: &String| parts.iter().any(|(name, _)| name == argument);
    assert!(arguments.iter().all(is_known), "the parts are {}", parts.map(|(name, _)| name).join(", "));
    for (name, run) in parts.iter().filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|a| a == name)) {
        println!("\n== {name}: median (least to most)");
        run();
    }
}
