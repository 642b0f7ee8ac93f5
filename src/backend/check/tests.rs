use super::*;

#[test]
fn the_reference_passes_in_every_layout() {
    let outcomes = [forward(&Reference, Tolerance::F32), training(&Reference)].concat();
    let failed: Vec<_> = outcomes.iter().filter(|outcome| !outcome.passed()).collect();
    assert!(failed.is_empty(), "{failed:#?}");
}
