//! An explanation, as people read it.

use console::style;

use super::{Explanation, chain};
use crate::cli::installation::ConfigSource;
use crate::model::text::printable;
use crate::model::units::show_time;
use crate::model::{Decision, Kind};

pub fn describe(explanation: &Explanation) -> String {
    let mut text = explanation.down.as_ref().map(|down| format!("{}.\n\n", down.outcome)).unwrap_or_default();
    text += &chain::draw(&explanation.chains, explanation.object.kind == Kind::Node);
    let mut section = |title: String, lines: Vec<String>| {
        text += &format!("\n{}\n", style(printable(&title)).bold());
        lines.iter().filter(|line| !line.is_empty()).for_each(|line| text += &format!("  {}\n", printable(line)));
    };
    let outcome = match explanation.decision {
        Decision::Allow => "would pass",
        Decision::Warn => "would pass with a warning",
        Decision::Deny => "would be refused",
    };
    let caveat = match explanation.config {
        ConfigSource::Installed if explanation.down.is_some() => {
            "That is the API server's answer while Holdfast is down. The rest holds once it is back."
        }
        ConfigSource::Installed => "",
        ConfigSource::NotInstalled => {
            "Holdfast is not installed here, so Kubernetes accepts it. This is by the default config."
        }
        ConfigSource::Unreadable => "Holdfast's config could not be read. This is by the default one.",
    };
    section(format!("Deleting {} {outcome}.", explanation.object), vec![explanation.message.clone(), caveat.into()]);
    let data = explanation.chains.iter().map(|chain| {
        let subject = chain.storage().next().unwrap_or(&explanation.object);
        let snapshot =
            chain.snapshot.as_ref().map(|s| format!("; newest ready snapshot: {}, {}", s.name, show_time(s.taken_at)));
        let name = if explanation.object.kind == Kind::Node { subject.args() } else { subject.short() };
        format!("{name}: {}{}", chain.data, snapshot.unwrap_or_default())
    });
    let hazards = explanation.hazards.iter().map(|h| format!("{}: {}", h.object.short(), h.message()));
    let parked =
        explanation.chains.iter().flat_map(|chain| &chain.parked).filter(|_| explanation.safe_order.is_empty());
    let parked = parked.map(|workload| format!("{workload} uses it again once it is scaled up or resumed"));
    for (title, lines) in [
        ("It is not an orphan:", parked.collect()),
        ("The data:", data.chain((explanation.chains.is_empty()).then(|| "no disk depends on it".into())).collect()),
        ("Already at risk:", hazards.collect()),
        (
            "To remove it all, in the safe order (this destroys each disk that is not kept):",
            explanation.safe_order.clone(),
        ),
        ("Left out, because you may not:", explanation.unread.clone()),
    ] {
        if !Vec::is_empty(&lines) {
            section(title.into(), lines);
        }
    }
    text.trim_start().into()
}
