use spanwise::{Options, Tagger};

fn main() -> spanwise::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let (mut options, text) = (Options::default(), &arguments[2]);
    options.set("precision", "f32")?;
    for entity in Tagger::open(&arguments[1], &options)?.tag(text)? {
        println!("{}\t{}\t{}\t{}", entity.start, entity.end, entity.label, &text[entity.start..entity.end]);
    }
    Ok(())
}
