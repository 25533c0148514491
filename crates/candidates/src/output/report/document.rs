//! The frame of a report: its head, with the style sheet and the script, and its title.

use std::fmt::Display;

use anyhow::Result;
use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

const STYLE: &str = concat!(
    include_str!("../../../templates/report.css"),
    include_str!("../../../templates/graph.css"),
    include_str!("../../../templates/triage/triage.css"),
);

/// The parts share one scope, and each uses only those before it.
const SCRIPT: &str = concat!(
    "\"use strict\";\n",
    include_str!("../../../templates/triage/cells.js"),
    include_str!("../../../templates/triage/labels.js"),
    include_str!("../../../templates/triage/table.js"),
    include_str!("../../../templates/triage/chart.js"),
    include_str!("../../../templates/triage/list.js"),
    include_str!("../../../templates/triage/page.js"),
);

#[derive(Template)]
#[template(path = "document.html")]
struct Document<'a> {
    title: &'a str,
    facts: &'a [String],
    style: Inline,
    script: Inline,
    body: &'a dyn Display,
}

/// A style sheet or a script in the page, and the hash by which the page's Content-Security-Policy
/// allows it and nothing else.
struct Inline {
    text: String,
    hash: String,
}

impl Inline {
    fn new(text: &str) -> Inline {
        let text = with_unix_line_ends(text);
        let hash = BASE64_STANDARD.encode(Sha256::digest(&text));
        Inline { text, hash }
    }
}

/// A checkout on Windows may give the templates CRLF line ends. The page must not depend on that.
fn with_unix_line_ends(text: &str) -> String {
    text.replace('\r', "")
}

/// A whole page, in which `body` follows the `title` and a line of `facts`. The body may be a
/// [`List`](super::List), or any template that shows some.
pub fn document(title: &str, facts: &[String], body: &impl Template) -> Result<String> {
    let document = Document {
        title,
        facts,
        style: Inline::new(STYLE),
        script: Inline::new(SCRIPT),
        body,
    };
    Ok(with_unix_line_ends(&document.render()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_change_neither_the_script_nor_its_hash() {
        let (unix, windows) = (Inline::new("a;\nb;\n"), Inline::new("a;\r\nb;\r\n"));
        assert_eq!((unix.text, unix.hash), (windows.text, windows.hash));
    }
}
