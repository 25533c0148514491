//! Round numbers along an axis.

/// Round values between `ends`, with their labels. There are about `most` of them or fewer, and
/// none if the ends are equal or not finite.
pub fn ticks(ends: (f64, f64), most: f64) -> Vec<(f64, String)> {
    let (low, high) = (ends.0.min(ends.1), ends.0.max(ends.1));
    let least = (high - low) / most.max(2.5);
    if !least.is_normal() {
        return Vec::new();
    }
    let power = libm::floor(libm::log10(least));
    let decade = libm::pow(10.0, power);
    let factor = [1.0, 2.0, 5.0]
        .into_iter()
        .find(|factor| factor * decade >= least);
    let step = factor.unwrap_or(10.0) * decade;
    let decimals = (-power - f64::from(factor.is_none())).max(0.0) as usize;
    let numbers = (low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64;
    let values = numbers.take(50).map(|number| number as f64 * step);
    values
        .map(|value| (value, format!("{value:.decimals$}").replace('-', "−")))
        .collect()
}

/// The same for a logarithmic axis that rises: 1, 2 and 5 in each decade, or about `most` even steps
/// if it is too short for that.
pub fn log_ticks((low, high): (f64, f64), most: f64) -> Vec<(f64, String)> {
    if high < 8.0 * low {
        return ticks((low, high), most);
    }
    // Parsing gives the float nearest to each decimal, which prints as that decimal again.
    let labels = (-9..20).flat_map(|power| [1, 2, 5].map(|digit| format!("{digit}e{power}")));
    let values = labels.filter_map(|label| label.parse::<f64>().ok());
    let inside = values.filter(|value| (low..=high).contains(value));
    inside.map(|value| (value, value.to_string())).collect()
}

#[cfg(test)]
mod tests {
    use super::ticks;

    #[test]
    fn labels_are_round_and_inside() {
        let labels = |ends, most| {
            ticks(ends, most)
                .into_iter()
                .map(|tick| tick.1)
                .collect::<Vec<_>>()
        };
        assert_eq!(labels((0.0, 2.0), 5.0), ["0.0", "0.5", "1.0", "1.5", "2.0"]);
        assert_eq!(labels((1.3, -1.2), 3.0), ["−1", "0", "1"]);
        assert!(labels((4.0, 4.0), 5.0).is_empty());
        assert!(labels((0.0, f64::NAN), 5.0).is_empty());
    }
}
