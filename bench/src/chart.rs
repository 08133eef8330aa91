//! The chart of docs/performance.md.

use std::fmt::Write;
use std::path::PathBuf;

use holdfast_support::process::repository;

const OWN: &str = "#1f6fb2";
const API_SERVER: &str = "#c9ced4";

/// Each bar is a name, the webhook's CPU and the API server's.
pub fn draw(bars: &[(&str, f64, f64)]) -> PathBuf {
    let scale = 430.0 / bars.iter().map(|(_, own, api)| own + api).fold(1.0, f64::max);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 660 190" font-family="sans-serif" font-size="13" fill="#222">
<rect width="660" height="190" fill="#fff"/>
<text x="16" y="26" font-size="15" font-weight="bold">CPU per review of a pod with one claim, in µs</text>
<rect x="90" y="162" width="12" height="12" fill="{OWN}"/><text x="108" y="173">the webhook</text>
<rect x="210" y="162" width="12" height="12" fill="{API_SERVER}"/><text x="228" y="173">the API server, answering its reads</text>
"##
    );
    for (row, (name, own, api)) in bars.iter().enumerate() {
        let (top, middle) = (46 + 36 * row, 63 + 36 * row);
        let (joint, end) = (90.0 + own * scale, 90.0 + (own + api) * scale);
        let _ = writeln!(
            svg,
            r#"<text x="80" y="{middle}" text-anchor="end">{name}</text><rect x="90" y="{top}" width="{:.1}" height="24" fill="{OWN}"/><rect x="{joint:.1}" y="{top}" width="{:.1}" height="24" fill="{API_SERVER}"/><text x="{:.1}" y="{middle}">{own:.0} + {api:.0}</text>"#,
            own * scale,
            api * scale,
            end + 8.0,
        );
    }
    let path = repository().join("dist/performance.svg");
    std::fs::write(&path, svg + "</svg>\n").expect("a writable dist folder");
    path
}
