//! A map that may fail.

use bergflow_core::{Error, Flow};

/// Changes each batch of records. Those that wait, of `bytes` each, hold the readers back.
pub(crate) fn convert<'s, T: 'static, U: 'static>(
    flow: Flow<'s, T>,
    bytes: fn(&T) -> usize,
    mut change: impl FnMut(Vec<T>) -> Result<Vec<U>, Error> + 'static,
) -> Flow<'s, U> {
    let mut operator = flow.graph().operator("convert");
    let mut input = operator.weighed_input(flow, bytes);
    let (output, converted) = operator.output();
    operator.build(async move |mut epochs| {
        while epochs.next().await.is_some() {
            while let Some(records) = input.next().await {
                output.give_all(change(records)?);
            }
        }
        Ok(())
    });
    converted
}
