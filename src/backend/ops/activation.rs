//! The matrices that one operation hands to the next.

/// What will read a matrix. From that a back end chooses its format, so that no pass only casts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Only matmuls with a layer's weights.
    Operand,
    /// Such matmuls, and also other operations: a norm's output that is the next residual.
    Stream,
    /// Rotation and attention.
    Qkv,
    /// Any operation on rows. Mostly it is a product, a gradient, or a sum on its way to a norm.
    Product,
}

/// A matrix that a layer is about to write.
#[derive(Clone, Copy, Debug)]
pub struct Activation {
    pub role: Role,
    pub rows: usize,
    pub cols: usize,
    /// Whether a backward pass will read it too.
    pub training: bool,
}
