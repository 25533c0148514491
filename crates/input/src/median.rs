//! The median of measurements that may be missing.

/// The median of the finite `values`.
pub fn median(values: impl Iterator<Item = f32>) -> Option<f32> {
    let mut values: Vec<f32> = values.filter(|value| value.is_finite()).collect();
    values.sort_unstable_by(f32::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(((f64::from(upper) + f64::from(values[(values.len() - 1) / 2])) / 2.0) as f32)
}
