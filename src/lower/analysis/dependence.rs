//! Finds the update groups of discrete latents on which each element of each node may depend. The
//! analysis is conservative: it may report a dependence that does not exist, but misses none.

use std::iter::zip;
use std::ops::Range;
use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::ir::{Func, Graph, NodeId, Op};

/// A set of update groups. It is `EMPTY_SET`, one plus the index of a single group, or, above
/// those, an interned union of earlier sets.
pub(in crate::lower) type SetId = u32;
pub(in crate::lower) const EMPTY_SET: SetId = 0;

/// The indices of some update groups.
pub(in crate::lower) type GroupList = SmallVec<u32, 2>;

/// The inclusive lower and upper bound of each element of each discrete input.
type InputBounds<'a> = FxHashMap<NodeId, &'a [[f64; 2]]>;

/// The maximum depth of an index expression whose bounds are inferred. It bounds the recursion.
const MAX_INDEX_DEPTH: usize = 6;
/// Index ranges are used if their total length is at most this multiple of the sizes of the table
/// and the index. It is a heuristic that keeps the analysis linear in those sizes.
const MAX_RANGE_LENGTH_FACTOR: u64 = 8;

/// A discrete latent as a variable of the graph.
pub(in crate::lower) struct DiscreteInput<'a> {
    pub id: NodeId,
    /// The number of elements in one update group.
    pub group_size: usize,
    /// For each element, inclusive bounds on the values that the sampler proposes.
    pub bounds: &'a [[f64; 2]],
}

pub(in crate::lower) struct DependenceAnalysis {
    group_count: usize,
    unions: IndexSet<SmallVec<SetId, 2>, FxBuildHasher>,
    /// A set for each element of a node, or one set for all. Independent nodes are absent.
    node_sets: FxHashMap<NodeId, Rc<[SetId]>>,
}

fn broadcast_element(sets: &[SetId], index: usize) -> SetId {
    sets[if sets.len() == 1 { 0 } else { index }]
}

impl DependenceAnalysis {
    pub(in crate::lower) fn new(graph: &Graph, roots: &[NodeId], inputs: &[DiscreteInput]) -> Self {
        let mut analysis = Self {
            group_count: 0,
            unions: IndexSet::default(),
            node_sets: FxHashMap::default(),
        };
        for input in inputs {
            let len = graph.len(input.id);
            let first_set = 1 + analysis.group_count;
            let sets = (0..len).map(|index| (first_set + index / input.group_size) as SetId);
            analysis.node_sets.insert(input.id, sets.collect());
            analysis.group_count += len / input.group_size;
        }
        let bounds = inputs
            .iter()
            .map(|input| (input.id, input.bounds))
            .collect();
        for id in graph.reachable(roots, |_| true) {
            if graph[id].args.iter().any(|&arg| analysis.is_dependent(arg)) {
                let mut sets = analysis.propagate(graph, id, &bounds);
                if sets.iter().all(|&set| set == sets[0]) {
                    sets = sets[..1].into();
                }
                analysis.node_sets.insert(id, sets);
            }
        }
        analysis
    }

    pub(in crate::lower) fn group_count(&self) -> usize {
        self.group_count
    }

    /// Whether some element of `id` may depend on a discrete input.
    pub(in crate::lower) fn is_dependent(&self, id: NodeId) -> bool {
        self.node_sets.contains_key(&id)
    }

    /// The set of each of the `len` elements of `id`.
    pub(in crate::lower) fn element_sets(
        &self,
        id: NodeId,
        len: usize,
    ) -> impl Iterator<Item = SetId> {
        let sets = self.stored_sets(id);
        (0..len).map(move |index| broadcast_element(&sets, index))
    }

    fn stored_sets(&self, id: NodeId) -> Rc<[SetId]> {
        match self.node_sets.get(&id) {
            Some(sets) => sets.clone(),
            None => Rc::new([EMPTY_SET]),
        }
    }

    fn union(&mut self, sets: impl IntoIterator<Item = SetId>) -> SetId {
        let mut operands: SmallVec<SetId, 2> =
            sets.into_iter().filter(|&set| set != EMPTY_SET).collect();
        operands.sort_unstable();
        operands.dedup();
        match *operands {
            [] => EMPTY_SET,
            [set] => set,
            _ => (1 + self.group_count + self.unions.insert_full(operands).0) as SetId,
        }
    }

    /// The sets of node `id`, from those of its arguments.
    fn propagate(&mut self, graph: &Graph, id: NodeId, bounds: &InputBounds) -> Rc<[SetId]> {
        let node = &graph[id];
        let args: Vec<Rc<[SetId]>> = node.args.iter().map(|&arg| self.stored_sets(arg)).collect();
        match &node.op {
            Op::Map(_) | Op::Broadcast => self.propagate_elementwise(args),
            Op::Gather(indices) => indices
                .iter()
                .map(|&index| broadcast_element(&args[0], index as usize))
                .collect(),
            Op::Scatter(indices) => {
                let mut operands = vec![SmallVec::<SetId, 2>::new(); node.len];
                for (source_index, &target_index) in indices.iter().enumerate() {
                    operands[target_index as usize].push(broadcast_element(&args[0], source_index));
                }
                operands.into_iter().map(|sets| self.union(sets)).collect()
            }
            Op::Concat => node
                .args
                .iter()
                .flat_map(|&arg| self.element_sets(arg, graph.len(arg)))
                .collect(),
            &Op::MatMul {
                rows,
                inner,
                columns,
            } => self.propagate_mat_mul(&args[0], &args[1], [rows, inner, columns]),
            Op::DynamicGather => {
                let table = &args[0];
                let ranges = match table.len() {
                    1 => None,
                    table_len => infer_index_ranges(graph, node.args[1], table_len, bounds),
                };
                self.propagate_dynamic_gather(table, &args[1], ranges.as_deref(), node.len)
            }
            _ => Rc::new([self.union(args.iter().flat_map(|sets| sets.iter().copied()))]),
        }
    }

    fn propagate_elementwise(&mut self, mut args: Vec<Rc<[SetId]>>) -> Rc<[SetId]> {
        args.retain(|sets| **sets != [EMPTY_SET]);
        args.dedup();
        if let [sets] = &*args {
            return sets.clone();
        }
        let len = args.iter().map(|sets| sets.len()).max().unwrap_or(1);
        (0..len)
            .map(|index| self.union(args.iter().map(|sets| broadcast_element(sets, index))))
            .collect()
    }

    fn propagate_mat_mul(
        &mut self,
        left: &[SetId],
        right: &[SetId],
        [rows, inner, columns]: [usize; 3],
    ) -> Rc<[SetId]> {
        let mut strided_union = |sets: &[SetId], start: usize, stride: usize| match sets {
            &[set] => set,
            _ => self.union((0..inner).map(|index| sets[start + index * stride])),
        };
        let row_sets: Vec<SetId> = (0..rows)
            .map(|row| strided_union(left, row * inner, 1))
            .collect();
        let column_sets: Vec<SetId> = (0..columns)
            .map(|column| strided_union(right, column, columns))
            .collect();
        (0..rows * columns)
            .map(|index| self.union([row_sets[index / columns], column_sets[index % columns]]))
            .collect()
    }

    /// Each of the `len` elements depends on its index, and on the part of `table` that is in its
    /// range, or on the whole table if `ranges` is `None`.
    fn propagate_dynamic_gather(
        &mut self,
        table: &[SetId],
        index_sets: &[SetId],
        ranges: Option<&[Range<usize>]>,
        len: usize,
    ) -> Rc<[SetId]> {
        let whole_table = [self.union(table.iter().copied())];
        (0..len)
            .map(|index| {
                let entries =
                    ranges.map_or(&whole_table[..], |ranges| &table[ranges[index].clone()]);
                let index_set = broadcast_element(index_sets, index);
                self.union(entries.iter().copied().chain([index_set]))
            })
            .collect()
    }

    /// The update groups in each of `sets`, or `None` if that takes more than `max_steps` steps.
    pub(in crate::lower) fn expand_sets(
        &self,
        sets: &[SetId],
        max_steps: usize,
    ) -> Option<Vec<GroupList>> {
        let mut remaining_steps = max_steps;
        // For each set, the index in `sets` of the last expansion that visited it.
        let mut last_visitor = vec![usize::MAX; 1 + self.group_count + self.unions.len()];
        let mut pending = Vec::new();
        let mut group_lists = Vec::with_capacity(sets.len());
        for (set_index, &root) in sets.iter().enumerate() {
            let mut groups = GroupList::new();
            pending.push(root);
            while let Some(set) = pending.pop() {
                remaining_steps = remaining_steps.checked_sub(1)?;
                if std::mem::replace(&mut last_visitor[set as usize], set_index) == set_index {
                    continue;
                }
                match (set as usize).checked_sub(1 + self.group_count) {
                    Some(union_index) => pending.extend(&self.unions[union_index]),
                    None => groups.push(set - 1),
                }
            }
            group_lists.push(groups);
        }
        Some(group_lists)
    }
}

/// The range of a table of `table_len` elements that each element of `index` can select, or `None`
/// if the ranges are unknown or too long to be worth enumerating.
fn infer_index_ranges(
    graph: &Graph,
    index: NodeId,
    table_len: usize,
    input_bounds: &InputBounds,
) -> Option<Vec<Range<usize>>> {
    let clamp = |bound: f64| (bound as usize).min(table_len);
    let ranges: Vec<Range<usize>> = infer_bounds(graph, index, input_bounds, MAX_INDEX_DEPTH)?
        .into_iter()
        .map(|[lower, upper]| (lower <= upper).then(|| clamp(lower)..clamp(upper + 1.0)))
        .collect::<Option<_>>()?;
    let total_len: u64 = ranges.iter().map(|range| range.len() as u64).sum();
    let max_total_len = MAX_RANGE_LENGTH_FACTOR * (table_len + ranges.len()) as u64;
    (total_len <= max_total_len).then_some(ranges)
}

/// The lower and upper bound of each element of `id`, if it is a sum of constants and discrete
/// inputs.
fn infer_bounds(
    graph: &Graph,
    id: NodeId,
    input_bounds: &InputBounds,
    max_depth: usize,
) -> Option<Vec<[f64; 2]>> {
    let node = &graph[id];
    let arg_bounds = |arg_index: usize| {
        let max_depth = max_depth.checked_sub(1)?;
        infer_bounds(graph, node.args[arg_index], input_bounds, max_depth)
    };
    let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
    Some(match &node.op {
        Op::Constant(values) => values.iter().map(|&value| [value; 2]).collect(),
        Op::Variable => input_bounds.get(&id)?.to_vec(),
        Op::Broadcast => arg_bounds(0)?.repeat(node.len),
        Op::Concat => (0..node.args.len())
            .map(arg_bounds)
            .collect::<Option<Vec<_>>>()?
            .concat(),
        Op::Gather(indices) => {
            let source = arg_bounds(0)?;
            indices
                .iter()
                .map(|&index| source[index as usize])
                .collect()
        }
        Op::Scatter(indices) => {
            let mut sums = vec![[0.0; 2]; node.len];
            for (&index, bounds) in zip(indices.iter(), arg_bounds(0)?) {
                sums[index as usize] = add(sums[index as usize], bounds);
            }
            sums
        }
        Op::Map(Func::Add) => {
            let a = arg_bounds(0)?;
            let b = arg_bounds(1)?;
            (0..node.len)
                .map(|index| add(a[index % a.len()], b[index % b.len()]))
                .collect()
        }
        _ => return None,
    })
}
