//! From piece ids to the first layer's input.

use super::{TransformerInput, TransformerSpec};
use crate::backend::{Backend, Matrix, Role, Training, Write};
use crate::nn::{Context, DropoutLayer, Embedding, Gradients, Input, LayerNorm, Linear, ParamLayout};

pub(super) struct Embeddings {
    /// For words, positions and token types.
    tables: [Option<Embedding>; 3],
    width: usize,
    before_norm: Option<Linear>,
    norm: LayerNorm,
    dropout: DropoutLayer,
    after_norm: Option<Linear>,
}

pub(super) struct EmbeddingsSaved<B: Backend> {
    /// The input of the projection, if there is one.
    unprojected: Option<Matrix<B>>,
    unnormalised: Matrix<B>,
}

impl Embeddings {
    pub fn new(layout: &mut ParamLayout, model: &TransformerSpec, dropout: f32) -> Self {
        let spec = &model.embeddings;
        let tables = [Some(&spec.words), spec.positions.as_ref(), spec.token_types.as_ref()]
            .map(|table| table.map(|table| Embedding::new(layout, &table.name, table.rows, spec.width)));
        let [before_norm, after_norm] = [true, false].map(|before_norm| {
            let projection = spec.projection.as_ref().filter(|projection| projection.before_norm == before_norm)?;
            Some(Linear::with_optional_bias(layout, &projection.name, spec.width, model.width, projection.bias))
        });
        let norm = model.norm(layout, &spec.norm, if before_norm.is_some() { model.width } else { spec.width });
        Self {
            tables,
            width: spec.width,
            before_norm,
            norm,
            dropout: DropoutLayer::new("bert.embeddings", dropout),
            after_norm,
        }
    }

    fn terms<'a, B: Backend>(
        &'a self,
        input: &'a TransformerInput<B>,
    ) -> impl Iterator<Item = (&'a Embedding, &'a B::Ints)> {
        self.tables.iter().zip(&input.ids).filter_map(|(table, ids)| Some((table.as_ref()?, ids)))
    }

    pub fn forward<B: Backend>(
        &self,
        cx: &Context<B>,
        input: &TransformerInput<B>,
    ) -> (Matrix<B>, Option<EmbeddingsSaved<B>>) {
        let (mut sum, mut unprojected) = (cx.activation(Role::Product, input.windows.rows(), self.width), None);
        let terms: Vec<_> = self.terms(input).map(|(table, ids)| (cx.values(table.table), ids)).collect();
        let mut x = if let (&[words, positions, token_types], None) = (&terms[..], &self.before_norm) {
            let mut x = cx.activation(Role::Stream, sum.rows(), self.width);
            cx.backend.embedding_norm(
                [words, positions, token_types],
                sum.view_mut(),
                self.norm.norm(cx),
                x.view_mut(),
            );
            x
        } else {
            for ((table, ids), write) in terms.into_iter().zip([Write::Set, Write::Add, Write::Add]) {
                cx.backend.gather(table, ids, write, sum.view_mut());
            }
            if let Some(projection) = &self.before_norm {
                (sum, unprojected) = (projection.forward_as(cx, Role::Product, Input::Ready(sum.view())), Some(sum));
            }
            self.norm.forward_as(cx, Role::Stream, sum.view())
        };
        self.dropout.apply(cx, x.view_mut());
        if let Some(projection) = &self.after_norm {
            (x, unprojected) = (projection.forward_as(cx, Role::Product, Input::Ready(x.view())), Some(x));
        }
        (x, cx.training().then_some(EmbeddingsSaved { unprojected, unnormalised: sum }))
    }

    pub fn backward<B: Training>(
        &self,
        cx: &Context<B>,
        grads: &mut Gradients<B>,
        saved: EmbeddingsSaved<B>,
        input: &TransformerInput<B>,
        mut d: Matrix<B>,
    ) {
        if let (Some(projection), Some(x)) = (&self.after_norm, &saved.unprojected) {
            d = projection.backward(cx, grads, x.view(), d.view());
        }
        self.dropout.apply(cx, d.view_mut());
        d = self.norm.backward(cx, grads, saved.unnormalised.view(), d.view());
        if let (Some(projection), Some(x)) = (&self.before_norm, &saved.unprojected) {
            d = projection.backward(cx, grads, x.view(), d.view());
        }
        for (table, ids) in self.terms(input) {
            table.backward(cx, grads, ids, d.view());
        }
    }
}
