//! The names of the files that each folded candidate gets.

/// The name of the JSON file and of the plot of candidate `number`, without the extension.
pub fn file_stem(number: usize) -> String {
    format!("candidate_{number:04}")
}

/// The candidate whose JSON file or plot has exactly this name, if there can be one.
pub fn candidate_number(file_name: &str) -> Option<usize> {
    let (stem, "json" | "png") = file_name.rsplit_once('.')? else {
        return None;
    };
    let number = stem.strip_prefix("candidate_")?.parse().ok()?;
    (stem == file_stem(number)).then_some(number)
}
