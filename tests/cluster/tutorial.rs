//! docs/tutorial.md, followed as it is printed.

use holdfast_support::process::repository;
use holdfast_support::{Cluster, Setup, json, text};
use itertools::Itertools;
use wildmatch::WildMatch;

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// Whether the output has what the page shows of it, however that is wrapped.
fn has(output: &str, shown: &str) -> bool {
    let [output, shown] = [output, shown].map(|text| text.split_whitespace().join(" "));
    WildMatch::new(&format!("*{}*", shown.split('…').map(str::trim).join("*"))).matches(&output)
}

#[test]
fn each_command_prints_what_the_page_shows_and_no_disk_is_left() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    cluster.make_default_class("standard");
    let ns = cluster.namespace_named("default");
    let page = std::fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let app = cluster.plane.sandbox.write("app.yaml", blocks(&page, "yaml").next().unwrap());
    let mut volume = None;
    for step in blocks(&page, "console").flat_map(|block| block.split("\n$ ").skip(1)) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let ran = ns.shell(&format!("exec 2>&1; {}", command.replace("app.yaml", &app)));
        let ran = ran.exits(i32::from(shown.starts_with("Error")));
        volume = volume.or_else(|| ns.list("pv").first().map(|found| text(&found["metadata"]["name"])));
        let shown = shown.replace("pvc-5f1c", volume.as_deref().unwrap_or_default());
        assert!(has(&ran.stdout, &shown), "{command}\n{}", ran.stdout);
    }
    assert!(!ns.has_disk(&volume.unwrap()) && ns.list("pv").is_empty());
}
