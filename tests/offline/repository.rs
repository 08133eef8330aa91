//! Promises about the source and the docs that would otherwise drift.

use std::collections::BTreeMap;
use std::path::Path;

use holdfast_support::process::{Ran, Sandbox, repository};
use holdfast_support::{Value, json, text};

fn read(file: &str) -> String {
    std::fs::read_to_string(repository().join(file)).unwrap()
}

fn source_of(folder: &Path) -> String {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { source_of(&path) } else { std::fs::read_to_string(path).unwrap() }).collect()
}

#[test]
fn imports_point_down_and_the_policy_has_no_client_clock_or_log() {
    let layers = [
        "cli",
        "server",
        "admission",
        "controllers",
        "scan",
        "resize",
        "trash",
        "report",
        "facts",
        "cluster",
        "policy",
        "model",
    ];
    for (depth, layer) in layers.iter().enumerate() {
        let source = source_of(&repository().join("src").join(layer));
        let mut banned: Vec<String> = layers[..depth].iter().map(|above| format!("crate::{above}")).collect();
        if *layer != "cluster" {
            banned.extend(["kube::Client", "kube::client"].map(String::from));
            // The time is the API server's. `audit` alone works without one.
            assert!(source.matches("Timestamp::now").count() <= usize::from(*layer == "cli"), "in src/{layer}");
        }
        if matches!(*layer, "policy" | "model") {
            banned.extend(["kube::", "tokio::", "tracing::", "::now()"].map(String::from));
        }
        assert_eq!(banned.iter().find(|word| source.contains(*word)), None, "in src/{layer}");
    }
}

/// The files of a folder, each with those of them that it imports from.
fn imports_within(folder: &str) -> BTreeMap<String, Vec<String>> {
    let index = read(&format!("{folder}/mod.rs"));
    let words =
        |text: &str| text.split(|c: char| !c.is_alphanumeric() && c != '_').map(String::from).collect::<Vec<_>>();
    let uses = |text: &str, start: &str| -> Vec<String> {
        text.lines().filter_map(|line| line.strip_prefix(start)).flat_map(words).collect()
    };
    let is_file = |name: &String| repository().join(format!("{folder}/{name}.rs")).exists();
    let exporter = |name: String| {
        let exports = index.lines().filter_map(|line| line.strip_prefix("pub use ")).map(words);
        exports
            .filter(|line| !name.is_empty() && line.contains(&name))
            .find_map(|line| line.into_iter().find(is_file))
            .unwrap_or(name)
    };
    let files = uses(&index, "mod ").into_iter().chain(uses(&index, "pub mod ")).filter(is_file);
    let imports = |file: &str| uses(&read(&format!("{folder}/{file}.rs")), "use super::").into_iter().map(exporter);
    files.map(|file| (file.clone(), imports(&file).filter(is_file).collect())).collect()
}

#[test]
fn the_files_of_the_model_and_of_the_policy_import_in_no_circle() {
    for folder in ["src/model", "src/policy"] {
        let mut left = imports_within(folder);
        assert!(left.values().any(|imports| !imports.is_empty()));
        while let Some(leaf) = left.keys().find(|file| !left[*file].iter().any(|other| left.contains_key(other))) {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "{left:?}");
    }
}

#[test]
fn every_alert_has_a_runbook_entry() {
    for line in read("charts/holdfast/files/alerts.yaml").lines().filter_map(|line| line.split_once("alert: ")) {
        assert!(read("docs/monitoring.md").contains(&format!("### {}", line.1)), "{}", line.1);
    }
}

#[test]
fn the_chart_and_the_crate_have_one_version() {
    let chart: Value = serde_saphyr::from_str(&read("charts/holdfast/Chart.yaml")).unwrap();
    assert_eq!([text(&chart["version"]), text(&chart["appVersion"])], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn the_krew_manifest_has_each_platforms_archive_with_its_checksum() {
    let sandbox = Sandbox::default();
    for platform in ["darwin-arm64", "linux-amd64"] {
        std::fs::write(sandbox.folder().join(format!("kubectl-holdfast-{platform}.tar.gz")), "abc").unwrap();
    }
    let mut script = sandbox.command(repository().join("scripts/krew-manifest"));
    let printed = Ran::of(script.args(["https://example.com/holdfast", "v1.2.3"]).arg(sandbox.folder())).ok().stdout;
    let manifest: Value = serde_saphyr::from_str(&printed).unwrap();
    let expected = json!({
        "selector": {"matchLabels": {"os": "linux", "arch": "amd64"}}, "bin": "kubectl-holdfast",
        "uri": "https://example.com/holdfast/releases/download/v1.2.3/kubectl-holdfast-linux-amd64.tar.gz",
        "sha256": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
    });
    assert_eq!((&manifest["spec"]["version"], &manifest["spec"]["platforms"][1]), (&json!("v1.2.3"), &expected));
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches(['#', ' ']));
    let is_kept = |c: &char| c.is_alphanumeric() || *c == '-';
    headings.map(|heading| heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect()).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let docs = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "CHANGELOG.md", "certs/README.md"].map(|page| repository().join(page));
    for page in docs.chain(others).filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let markdown = std::fs::read_to_string(&page).unwrap();
        for link in markdown.split("](").skip(1).map(|rest| rest.split(')').next().unwrap()) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&std::fs::read_to_string(&target).unwrap()).iter().any(|found| found == anchor);
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{link} in {}", page.display());
        }
    }
}
