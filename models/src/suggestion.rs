//! Help with a mistyped name.

/// As for mistyped options, by Jaro's measure; a little stricter, since the names are short.
const LEAST_SIMILARITY: f64 = 0.75;

/// `" (did you mean X?)"` for the nearest of the `known` names, or nothing if none is near.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.trim().to_lowercase();
    let rated = known.into_iter().map(|other| (strsim::jaro(&name, other), other));
    let nearest = rated.max_by(|one, other| one.0.total_cmp(&other.0));
    nearest
        .filter(|&(similarity, _)| similarity >= LEAST_SIMILARITY)
        .map(|(_, other)| format!(" (did you mean {other}?)"))
        .unwrap_or_default()
}
