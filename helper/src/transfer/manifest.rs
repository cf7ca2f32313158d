use std::sync::Arc;

use longreach_protocol::ops::{EntryId, Offer, Summary};
use longreach_protocol::{ByteString, Error, Identity, Kind, Result};

use crate::channel::{Batcher, Inlet, Outlet};
use crate::fs::{Tree, footprint};
use crate::memory::Budget;

/// The memory that each tree takes, apart from its entries.
pub(super) const TREE_FOOTPRINT: usize = 1024;

/// Everything that a transfer is to bring.
pub(super) struct Manifest {
    pub(super) trees: Vec<OfferedTree>,
    pub(super) summary: Summary,
    /// Its content has a link to cross.
    pub(super) is_from_afar: bool,
}

pub(super) struct OfferedTree {
    pub(super) name: ByteString,
    pub(super) ancestors: Vec<Identity>,
    pub(super) tree: Arc<Tree>,
}

impl Manifest {
    /// Its regular files, in order.
    pub(super) fn files(&self) -> impl Iterator<Item = EntryId> {
        (0..).zip(&self.trees).flat_map(|(tree, offered)| {
            let files = (0..)
                .zip(offered.tree.entries())
                .filter(|(_, entry)| entry.metadata.kind == Kind::File);
            files.map(move |(index, _)| EntryId { tree, index })
        })
    }

    pub(super) fn send(self, outlet: &dyn Outlet<Offer>) -> Result<()> {
        for OfferedTree { name, ancestors, tree } in self.trees {
            outlet.send(Offer::Tree { name, ancestors })?;
            let mut batcher = Batcher::new(outlet, Offer::Entries);
            tree.entries()
                .iter()
                .try_for_each(|entry| batcher.push(entry.clone(), entry.weight()))?;
            batcher.flush()?;
        }
        outlet.send(Offer::ManifestEnd(self.summary))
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
                (Offer::ManifestEnd(summary), _) if is_whole => {
                    let trees = trees
                        .into_iter()
                        .map(|(name, ancestors, tree)| OfferedTree {
                            name,
                            ancestors,
                            tree: tree.into(),
                        })
                        .collect();
                    return Ok(Self { trees, summary, is_from_afar: true });
                }
                _ => return Err(Error::protocol("a manifest out of order")),
            }
        }
    }
}
