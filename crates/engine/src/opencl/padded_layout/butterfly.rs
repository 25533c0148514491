//! OpenCL C for butterflies: straight-line code in which every sum is made once.
//!
//! The code reads column `c` of input `j` as `IN(j, c)`, and gives column `c` of output `q` to
//! `OUT(q, c, value)`. The kernel defines both.

use std::collections::HashMap;

use pulsefold_core::plan::BUNDLE_ROWS;
use pulsefold_kernels::tree::Term;

#[derive(Default)]
struct Code {
    text: String,
    /// The variable that holds each column of each row of each block.
    known: HashMap<[usize; 4], usize>,
}

impl Code {
    /// The number of the variable that holds `term`, whose shift is the column.
    fn value(&mut self, term: Term) -> usize {
        let key = [term.first, term.rows, term.row, term.shift];
        if let Some(&number) = self.known.get(&key) {
            return number;
        }
        let expression = match term.rows {
            1 => format!("IN({}, {})", term.first, term.shift),
            _ => {
                let [head, tail] = term.split().map(|part| self.value(part));
                format!("v{head} + v{tail}")
            }
        };
        let number = self.known.len();
        self.known.insert(key, number);
        self.text += &format!("uint v{number} = {expression}; ");
        number
    }
}

/// A block that takes `columns` columns through a butterfly of `rows`. With `keeps_middle`, it also
/// gives the middle row to `KEEP(c, value)`.
pub fn butterfly(rows: usize, columns: usize, keeps_middle: bool) -> String {
    let mut code = Code::default();
    for shift in 0..columns {
        for row in 0..rows {
            let number = code.value(Term {
                shift,
                ..Term::root(rows, row)
            });
            code.text += &format!("OUT({row}, {shift}, v{number}) ");
            if keeps_middle && row == rows / 2 {
                code.text += &format!("KEEP({shift}, v{number}) ");
            }
        }
    }
    format!("{{ {}}}", code.text)
}

/// The cases of a `switch` on the rows in a bundle, from `fewest` up.
pub fn top_butterflies(fewest: usize, columns: usize) -> String {
    let case = |rows: usize| {
        let label = match rows {
            BUNDLE_ROWS => "default".to_owned(),
            _ => format!("case {rows}"),
        };
        format!("{label}: {} break; ", butterfly(rows, columns, true))
    };
    (fewest..=BUNDLE_ROWS).map(case).collect()
}
