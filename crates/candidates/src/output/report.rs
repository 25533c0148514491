//! `report.html`: one page that needs no other file and runs no script.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use pulsefold_core::job::Job;
use pulsefold_support::text::counted;

use super::names::file_stem;
use super::table::{columns, nothing_found};
use super::{describe, plot};
use crate::cluster::Cluster;
use crate::sifting::{Candidate, Sifted};

/// The table has this many rows at most, and the chart this many clusters.
const MAX_SHOWN: usize = 2000;

/// `plots` are the PNGs of the first candidates.
pub fn page(job: &Job, sifted: &Sifted, plots: &BTreeMap<usize, Vec<u8>>) -> Result<String> {
    let (clusters, candidates) = (&sifted.clusters, &sifted.candidates);
    let source = escape(&describe::source(job));
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
         <link rel=\"icon\" href=\"data:,\">\n\
         <title>{source}: pulsefold candidates</title>\n<style>\n{}</style>\n</head>\n<body>\n\
         <h1>{source}</h1>\n<p class=\"muted\">{}</p>\n<p class=\"muted\">{}</p>\n",
        include_str!("report.css").replace('\r', ""),
        escape(&describe::observation(job).join(" · ")),
        searched(job, clusters).join(" · "),
    );
    for warning in &sifted.notes {
        writeln!(
            page,
            "<p class=\"warning\">{}.</p>",
            escape(&warning.to_string())
        )?;
    }
    writeln!(
        page,
        "<h2 id=\"candidates\">{}</h2>",
        counted(candidates.len(), "candidate", "candidates")
    )?;
    let shown = &candidates[..candidates.len().min(MAX_SHOWN)];
    if shown.is_empty() {
        writeln!(page, "<p>{}</p>", nothing_found(job, &sifted.settings))?;
    } else {
        table(&mut page, shown, plots.len())?;
    }
    if shown.len() < candidates.len() {
        writeln!(
            page,
            "<p class=\"muted\">The first {MAX_SHOWN}; candidates.csv has them all.</p>"
        )?;
    }
    if !clusters.is_empty() {
        chart(&mut page, job, clusters, candidates, plots.len())?;
    }
    if !plots.is_empty() {
        writeln!(page, "<h2>Plots</h2>")?;
    }
    for (&number, png) in plots {
        let candidate = &candidates[number];
        let (stem, summary) = (file_stem(number), summary(number, candidate));
        writeln!(
            page,
            "<figure id=\"{stem}\"><img width=\"{}\" height=\"{}\" alt=\"{summary}\" \
             src=\"data:image/png;base64,{}\">\n\
             <figcaption>{stem}.png and .json · <a href=\"#candidates\">back to the table</a>\
             </figcaption></figure>",
            plot::WIDTH,
            plot::HEIGHT,
            BASE64_STANDARD.encode(png),
        )?;
    }
    Ok(page + "</body>\n</html>\n")
}

fn escape(text: &str) -> String {
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    text.replace('"', "&quot;").replace('\'', "&#39;")
}

fn summary(number: usize, candidate: &Candidate) -> String {
    let dm = candidate
        .dm
        .map(|dm| format!(", DM {dm:.2}"))
        .unwrap_or_default();
    format!(
        "Candidate {number}: period {:.6} s{dm}, S/N {:.1}",
        candidate.period, candidate.snr
    )
}

/// The shortest and the longest period searched.
fn periods(job: &Job) -> (f64, f64) {
    let ranges = job
        .ranges
        .iter()
        .map(|range| (range.ffa.period_min, range.ffa.period_max));
    ranges.fold((f64::MAX, 0.0), |all, one| {
        (all.0.min(one.0), all.1.max(one.1))
    })
}

fn searched(job: &Job, clusters: &[Cluster]) -> Vec<String> {
    let (shortest, longest) = periods(job);
    let (count, grid) = (job.series_count(), job.accelerations);
    let dms = job
        .dm(0)
        .zip(job.dm(count - 1))
        .map(|(first, last)| match count {
            1 => format!("DM {first:.2}"),
            _ => format!("{count} DMs from {first:.2} to {last:.2}"),
        });
    let (first, last) = (grid.first, grid.value(grid.count - 1));
    let accs = format!(
        "{} accelerations from {first:.2} to {last:.2} m/s²",
        grid.count
    );
    let peaks = clusters.iter().map(|cluster| cluster.members.len()).sum();
    let tied = clusters
        .iter()
        .filter(|cluster| cluster.harmonic_of.is_some())
        .count();
    let facts = [
        Some(format!("Periods from {shortest} to {longest} s")),
        dms,
        (grid.count > 1).then_some(accs),
        Some(format!(
            "{} in {}, {tied} of them harmonics or side lobes",
            counted(peaks, "peak", "peaks"),
            counted(clusters.len(), "cluster", "clusters")
        )),
    ];
    facts.into_iter().flatten().collect()
}

fn table(page: &mut String, candidates: &[Candidate], plotted: usize) -> Result<()> {
    let columns = columns(candidates);
    write!(
        page,
        "<div class=\"scroll\" tabindex=\"0\"><table>\n<thead><tr><th>candidate<small>&nbsp;</small></th>"
    )?;
    for column in &columns {
        write!(
            page,
            "<th>{}<small>{}</small></th>",
            column.name, column.unit
        )?;
    }
    writeln!(page, "</tr></thead>\n<tbody>")?;
    for number in 0..candidates.len() {
        write!(
            page,
            "<tr><td>{}</td>",
            linked(number, plotted, &number.to_string())
        )?;
        for column in &columns {
            write!(page, "<td>{}</td>", column.cells[number])?;
        }
        writeln!(page, "</tr>")?;
    }
    Ok(writeln!(page, "</tbody></table></div>")?)
}

/// `content` as a link to the plot of candidate `number`, if it has one.
fn linked(number: usize, plotted: usize, content: &str) -> String {
    if number < plotted {
        format!("<a href=\"#{}\">{content}</a>", file_stem(number))
    } else {
        content.to_owned()
    }
}

/// Period against DM, or against S/N where there is one DM only.
fn chart(
    page: &mut String,
    job: &Job,
    clusters: &[Cluster],
    candidates: &[Candidate],
    plotted: usize,
) -> Result<()> {
    const LEFT: f64 = 70.0;
    const RIGHT: f64 = 1260.0;
    const TOP: f64 = 10.0;
    const BOTTOM: f64 = 390.0;
    let dms = job
        .dm(0)
        .zip(job.dm(job.series_count() - 1))
        .filter(|(first, last)| first < last);
    let (name, unit) = if dms.is_some() {
        ("DM", " (pc cm⁻³)")
    } else {
        ("S/N", "")
    };
    let (low, high) = dms.unwrap_or((0.0, clusters[0].best.snr.max(1.0)));
    let height = |series: usize, snr: f64| dms.and(job.dm(series)).unwrap_or(snr);
    let y = |value: f64| BOTTOM + (TOP - BOTTOM) * (0.05 + 0.9 * (value - low) / (high - low));
    let (shortest, longest) = periods(job);
    let decades = libm::log10(longest / shortest);
    let x = |period: f64| {
        LEFT + (RIGHT - LEFT) * (0.02 + 0.96 * libm::log10(period / shortest) / decades)
    };
    let circle = |class: &str, period: f64, series: usize, snr: f64| {
        let radius = (2.5 * libm::log(snr.max(1.0)) - 1.5).clamp(2.5, 14.0);
        let (x, y) = (x(period), y(height(series, snr)));
        format!("<circle class=\"{class}\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"{radius:.1}\"")
    };

    writeln!(
        page,
        "<h2>Period against {name}</h2>\n<div class=\"scroll\">\
         <svg viewBox=\"0 0 1280 440\" role=\"group\" aria-label=\"Period against {name}\">"
    )?;
    for (period, label) in period_ticks(shortest, longest) {
        let x = x(period);
        writeln!(
            page,
            "<path class=\"grid\" d=\"M{x:.1} {TOP}V{BOTTOM}\"/>\
             <text x=\"{x:.1}\" y=\"409\" text-anchor=\"middle\">{label}</text>"
        )?;
    }
    for (value, label) in plot::ticks((low, high), 9.0) {
        let y = y(value);
        writeln!(
            page,
            "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{RIGHT}\"/>\
             <text x=\"62\" y=\"{y:.1}\" dy=\"5\" text-anchor=\"end\">{label}</text>"
        )?;
    }
    writeln!(
        page,
        "<path class=\"frame\" d=\"M{LEFT} {TOP}H{RIGHT}V{BOTTOM}H{LEFT}Z\"/>\
         <text x=\"665\" y=\"432\" text-anchor=\"middle\">Period (s)</text>\
         <text transform=\"translate(18 200) rotate(-90)\" text-anchor=\"middle\">{name}{unit}</text>"
    )?;
    for (rank, cluster) in clusters.iter().enumerate().take(MAX_SHOWN) {
        if candidates
            .binary_search_by_key(&rank, |candidate| candidate.rank)
            .is_err()
        {
            let class = if cluster.harmonic_of.is_some() {
                "tied"
            } else {
                "cut"
            };
            let best = &cluster.best;
            writeln!(
                page,
                "{}/>",
                circle(class, best.period, best.series, best.snr)
            )?;
        }
    }
    for (number, candidate) in candidates.iter().enumerate().take(MAX_SHOWN).rev() {
        let series = candidate
            .folded
            .as_ref()
            .map_or(clusters[candidate.rank].best.series, |f| f.series);
        let (first, last) = clusters[candidate.rank].series_span();
        let (x, [from, to]) = (
            x(candidate.period),
            [first, last].map(|series| y(height(series, candidate.snr))),
        );
        let mut mark = circle("candidate", candidate.period, series, candidate.snr);
        write!(
            mark,
            "><title>{}</title></circle>",
            summary(number, candidate)
        )?;
        if number < 10 {
            let y = y(height(series, candidate.snr));
            write!(
                mark,
                "<text x=\"{x:.1}\" y=\"{y:.1}\" dx=\"14\" dy=\"5\">{number}</text>"
            )?;
        }
        let mark = linked(number, plotted, &mark);
        writeln!(
            page,
            "<path class=\"span\" d=\"M{x:.1} {from:.1}V{to:.1}\"/>{mark}"
        )?;
    }
    let span = if dms.is_some() {
        ", with a line over the DMs at which each was found"
    } else {
        ""
    };
    Ok(writeln!(
        page,
        "</svg></div>\n<p class=\"muted\">Blue: candidates{span}. Grey rings: harmonics and side \
         lobes. Orange: clusters that a filter removed. Size follows S/N.</p>"
    )?)
}

/// 1, 2 and 5 in each decade, or even steps over a short range.
fn period_ticks(shortest: f64, longest: f64) -> Vec<(f64, String)> {
    if longest < 8.0 * shortest {
        return plot::ticks((shortest, longest), 10.0);
    }
    let labels = (-9..9).flat_map(|power| [1, 2, 5].map(|digit| format!("{digit}e{power}")));
    let values = labels.filter_map(|label| label.parse::<f64>().ok());
    let inside = values.filter(|value| (shortest..=longest).contains(value));
    inside.map(|value| (value, value.to_string())).collect()
}
