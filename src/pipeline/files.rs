//! From one file to another, as `spanwise tag` does without its other flags.

use std::path::Path;

use crate::error::{Error, InFile, Result};
use crate::formats::{
    Groups, Losses, Offsets, OutputFormat, TypeMap, carry_over, is_part_of, read_documents, write_file,
};
use crate::{Document, Tagger};

impl Tagger {
    /// Tags documents that are to be written again. What referred to their old entities is carried over or counted as lost.
    pub(crate) fn retag(
        &self,
        documents: &mut [Document],
        types: &mut TypeMap,
        replaced: &mut Losses,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<()> {
        documents.iter_mut().for_each(|document| types.apply(document));
        let given: Vec<_> = documents.iter_mut().map(|document| std::mem::take(&mut document.entities)).collect();
        self.tag_documents_while(documents, goes_on)?;
        for (document, given) in documents.iter_mut().zip(given) {
            // Offsets into a text with stand-ins would not be those of the input.
            if let Some(fault) = &document.fault {
                log::warn!("{fault}; the record is left untagged");
                document.leave_unlabelled();
                document.is_raw = false;
            }
            types.apply_to_entities(&mut document.entities);
            carry_over(document, given, replaced);
        }
        Ok(())
    }

    /// Tags the documents of `input`, which [`read_documents`] reads, and writes them in the format that the extension of
    /// `output` names, or else as JSON lines. That file appears whole or not at all.
    ///
    /// It asks `goes_on` before each batch, and fails at a no.
    pub fn tag_file(
        &self,
        input: impl AsRef<Path>,
        output: impl AsRef<Path>,
        goes_on: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (input, output) = (input.as_ref(), output.as_ref());
        let is_input = |file: &Path| input.canonicalize().is_ok_and(|own| own == file) || is_part_of(file, input);
        if output.canonicalize().is_ok_and(|file| is_input(&file)) {
            return Err(Error::usage("the output is also an input, which would be lost")).in_file(output);
        }
        let format = OutputFormat::of_file(output)?.unwrap_or(OutputFormat::Jsonl);
        let (groups, mut replaced) = (Groups::read_ahead(read_documents(input)?), Losses::default());
        let groups = groups.whole_articles(self.model.config().context() > 0);
        write_file(output, format, Offsets::Chars, |writer| {
            writer.expect_answers();
            for group in groups {
                let mut group = group?;
                self.retag(&mut group, &mut TypeMap::default(), &mut replaced, goes_on)?;
                group.iter().try_for_each(|document| writer.write(document))?;
            }
            Ok(())
        })?;
        replaced.warn("replacing the input's entities");
        Ok(())
    }
}
