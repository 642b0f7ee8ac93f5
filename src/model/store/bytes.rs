//! A file's bytes in memory, and stretches of them as floats.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use memmap2::Mmap;
use safetensors::Dtype;

use crate::backend::SharedFloats;
use crate::error::{Error, InFile, Result};

/// The contents of a file of weights, cheap to clone.
#[derive(Clone)]
pub enum Bytes {
    Mapped(Arc<Mmap>),
    Static(&'static [u8]),
}

impl Bytes {
    pub fn map(path: &Path) -> Result<Self> {
        let file = File::open(path).in_file(path)?;
        if !file.metadata().in_file(path)?.is_file() {
            return Err(Error::new("expected a file of weights, found a folder, pipe or device").within(path.display()));
        }
        // SAFETY: the mapping is sound while nobody writes to the file in place. We replace weights only by renaming,
        // as the Hugging Face clients do; the docs ask the same of users.
        let mapping = unsafe { Mmap::map(&file) }.in_file(path)?;
        if mapping.is_empty() {
            return Err(Error::new("the file is empty").within(path.display()));
        }
        if mapping.starts_with(b"version https://git-lfs") {
            return Err(Error::new("this is a Git LFS pointer, not the weights it stands for")
                .help("run `git lfs pull` in its repository")
                .within(path.display()));
        }
        Ok(Self::Mapped(Arc::new(mapping)))
    }

    /// The values in `range`, in place if they are aligned f32. `None` if `dtype` is not a kind of float that we read.
    pub fn floats(&self, range: Range<usize>, dtype: Dtype) -> Option<SharedFloats> {
        let bytes = &self[range.clone()];
        let values = match dtype {
            Dtype::F32 if bytemuck::try_cast_slice::<u8, f32>(bytes).is_ok() => {
                return Some(Arc::new(InPlace { bytes: self.clone(), range }));
            }
            Dtype::F32 => bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect(),
            Dtype::F16 => bytes.as_chunks().0.iter().copied().map(f16::from_le_bytes).collect::<Vec<_>>().to_f32_vec(),
            Dtype::BF16 => bytes.as_chunks().0.iter().map(|&value| bf16::from_le_bytes(value).to_f32()).collect(),
            _ => return None,
        };
        Some(Arc::new(values))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(mapping) => mapping,
            Self::Static(bytes) => bytes,
        }
    }
}

/// Aligned floats that keep their mapping alive.
struct InPlace {
    bytes: Bytes,
    range: Range<usize>,
}

impl AsRef<[f32]> for InPlace {
    fn as_ref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.bytes[self.range.clone()])
    }
}
