use std::sync::Arc;

use longreach_protocol::ops::Offer;
use longreach_protocol::{ByteString, Error, Identity, Result};

use crate::channel::{Batcher, Inlet, Outlet};
use crate::fs::{Tree, footprint};
use crate::memory::Budget;

/// The memory that each tree takes, apart from its entries.
pub(super) const TREE_FOOTPRINT: usize = 1024;

/// Everything that a transfer is to bring. See [`Offer`] for the fields.
pub(super) struct Manifest {
    pub(super) trees: Vec<OfferedTree>,
    pub(super) machine: Option<String>,
    pub(super) expanded: bool,
    pub(super) rehearsal: bool,
}

pub(super) struct OfferedTree {
    pub(super) name: ByteString,
    pub(super) ancestors: Vec<Identity>,
    pub(super) tree: Arc<Tree>,
}

impl Manifest {
    pub(super) fn send(self, outlet: &dyn Outlet<Offer>) -> Result<()> {
        let Self { trees, machine, expanded, rehearsal } = self;
        for OfferedTree { name, ancestors, tree } in trees {
            outlet.send(Offer::Tree { name, ancestors })?;
            let mut batcher = Batcher::new(outlet, Offer::Entries);
            tree.entries()
                .iter()
                .try_for_each(|entry| batcher.push(entry.clone(), entry.weight()))?;
            batcher.flush()?;
        }
        outlet.send(Offer::ManifestEnd { machine, expanded, rehearsal })
    }

    pub(super) fn receive(inlet: &mut impl Inlet<Offer>) -> Result<Self> {
        let (mut trees, mut budget) = (Vec::<(_, _, Tree)>::new(), Budget::default());
        loop {
            let is_whole = trees.last().is_none_or(|(_, _, tree)| !tree.entries().is_empty());
            match (inlet.recv()?, trees.last_mut()) {
                (Offer::Tree { name, ancestors }, _) if is_whole => {
                    budget.spend(TREE_FOOTPRINT + name.len() + size_of_val(&ancestors[..]))?;
                    trees.push((name, ancestors, Tree::default()));
                }
                (Offer::Entries(entries), Some((_, _, tree))) => {
                    for entry in entries {
                        budget.spend(footprint(&entry))?;
                        tree.push(entry)?;
                    }
                }
                (Offer::ManifestEnd { machine, expanded, rehearsal }, _) if is_whole => {
                    let trees = trees
                        .into_iter()
                        .map(|(name, ancestors, tree)| OfferedTree {
                            name,
                            ancestors,
                            tree: tree.into(),
                        })
                        .collect();
                    return Ok(Self { trees, machine, expanded, rehearsal });
                }
                _ => return Err(Error::protocol("a manifest out of order")),
            }
        }
    }
}
