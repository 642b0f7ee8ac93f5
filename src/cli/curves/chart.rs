//! A line chart in SVG, over epochs.

const WIDTH: f64 = 720.0;
const HEIGHT: f64 = 280.0;
/// The room around the plot, for the numbers on its axes.
const MARGIN: f64 = 44.0;

/// Nothing, if there are no points. `title` is markup.
pub fn draw(title: &str, points: &[[f64; 2]], epochs: usize) -> String {
    let values = || points.iter().map(|point| point[1]);
    let (Some(low), Some(high)) = (values().reduce(f64::min), values().reduce(f64::max)) else { return String::new() };
    let step = round_step(if high - low > 1e-6 { high - low } else { 1.0 });
    let (first, last) = ((low / step).floor() as i64, (high / step).floor() as i64 + 1);
    let x = |done: f64| MARGIN + done / epochs as f64 * (WIDTH - 2.0 * MARGIN);
    let y = |value: f64| 10.0 + (last as f64 - value / step) / (last - first) as f64 * (HEIGHT - 10.0 - MARGIN);

    let mut svg = format!(r#"<h2>{title}</h2><svg role="img" aria-label="{title}" viewBox="0 0 {WIDTH} {HEIGHT}">"#);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    for value in (first..=last).map(|tick| tick as f64 * step) {
        let (y, right, beside) = (y(value), WIDTH - MARGIN, MARGIN - 6.0);
        svg += &format!(r#"<line x1="{MARGIN}" x2="{right}" y1="{y:.1}" y2="{y:.1}"/>"#);
        svg += &format!(r#"<text x="{beside}" y="{y:.1}" dy="4" text-anchor="end">{value:.decimals$}</text>"#);
    }
    let below = |x: f64, y: f64, text: &str| format!(r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{text}</text>"#);
    for epoch in (0..=epochs).step_by(round_step(epochs as f64).max(1.0) as usize) {
        svg += &below(x(epoch as f64), HEIGHT - MARGIN + 18.0, &epoch.to_string());
    }
    svg += &below(WIDTH / 2.0, HEIGHT - 6.0, "epochs");
    let line: Vec<String> = points.iter().map(|&[done, value]| format!("{:.1},{:.1}", x(done), y(value))).collect();
    svg += &format!(r#"<polyline points="{}"/>"#, line.join(" "));
    for &[done, value] in points.iter().filter(|point| point[0].fract() == 0.0) {
        let (x, y) = (x(done), y(value));
        svg += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"><title>epoch {done}: {value:.4}</title></circle>"#);
    }
    svg + "</svg>\n"
}

/// The least of 1, 2 and 5 times a power of ten that cuts `range` into six parts at most.
fn round_step(range: f64) -> f64 {
    let power = 10f64.powf((range / 6.0).log10().floor());
    [1.0, 2.0, 5.0].map(|digit| digit * power).into_iter().find(|step| range / step <= 6.0).unwrap_or(10.0 * power)
}
