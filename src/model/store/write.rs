//! Writing a safetensors file one row at a time. The crate's own writer holds each converted tensor whole.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::{DESCRIPTION_KEY, Storage, Tensor, int8};
use crate::error::{Error, InFile, Result};
use crate::files::write_atomically;

/// The header is padded so that the data starts on a cache line.
const DATA_ALIGNMENT: usize = 64;

/// A tensor as it goes into the file.
struct Stored {
    name: String,
    tensor: Tensor,
    /// Its rows' scales, if it goes in as int8.
    scales: Option<Tensor>,
}

/// Writes the file atomically. The same tensors, in any order, give the same bytes. Their names must differ.
pub fn write_tensors(path: &Path, description: &str, tensors: &[(String, Tensor)], storage: Storage) -> Result<()> {
    let stored = lay_out(tensors, storage).in_file(path)?;
    let header = header(description, &stored).in_file(path)?;
    write_atomically(path, |out| {
        out.write_all(&(header.len() as u64).to_le_bytes())?;
        out.write_all(&header)?;
        stored.iter().try_for_each(|stored| write_values(stored, out))
    })
}

fn lay_out(tensors: &[(String, Tensor)], storage: Storage) -> Result<Vec<Stored>> {
    let mut stored = Vec::new();
    for (name, tensor) in tensors {
        let mut scales = None;
        if storage == Storage::Int8 && int8::suits(&tensor.shape) {
            if !tensor.as_slice().iter().all(|value| value.is_finite()) {
                return Err(Error::new(format!("the tensor `{name}` holds a value that is not finite")));
            }
            let values = tensor.as_slice().chunks(tensor.shape[1]).map(int8::scale).collect();
            let tensor = scales.insert(Tensor::new(vec![tensor.shape[0]], values)).clone();
            stored.push(Stored { name: format!("{name}{}", int8::SCALES_SUFFIX), tensor, scales: None });
        }
        stored.push(Stored { name: name.clone(), tensor: tensor.clone(), scales });
    }
    stored.sort_by(|a, b| a.name.cmp(&b.name));
    assert!(stored.windows(2).all(|pair| pair[0].name != pair[1].name), "two tensors share a name");
    // The format allows no gaps, so floats stay aligned only if they come first.
    stored.sort_by_key(|stored| stored.scales.is_some());
    Ok(stored)
}

fn header(description: &str, stored: &[Stored]) -> Result<Vec<u8>> {
    let mut end = 0;
    let entries = stored.iter().map(|Stored { name, tensor, scales }| {
        let dtype = if scales.is_some() { Dtype::I8 } else { Dtype::F32 };
        let start = end;
        end += tensor.as_slice().len() * (dtype.bitsize() / 8);
        (name.clone(), TensorInfo { dtype, shape: tensor.shape.clone(), data_offsets: (start, end) })
    });
    let metadata = HashMap::from([(DESCRIPTION_KEY.to_owned(), description.to_owned())]);
    let header = Metadata::new(Some(metadata), entries.collect()).map_err(Error::new)?;
    let mut json = serde_json::to_vec(&header).map_err(Error::new)?;
    json.resize((size_of::<u64>() + json.len()).next_multiple_of(DATA_ALIGNMENT) - size_of::<u64>(), b' ');
    Ok(json)
}

fn write_values(Stored { tensor, scales, .. }: &Stored, out: &mut dyn Write) -> Result<()> {
    let Some(scales) = scales else {
        return Ok(out.write_all(bytemuck::cast_slice(tensor.as_slice()))?);
    };
    let mut codes = Vec::new();
    for (row, &scale) in tensor.as_slice().chunks(tensor.shape[1]).zip(scales.as_slice()) {
        codes.clear();
        codes.extend(int8::encode(row, scale));
        out.write_all(&codes)?;
    }
    Ok(())
}
