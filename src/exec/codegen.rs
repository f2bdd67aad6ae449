//! Generates instructions from fused nodes. Loops are unrolled tile by tile, so a program has no
//! control flow.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocate::{Allocator, DISCARD_SLOT};
use super::body::{CompiledScan, compile_ode};
use super::fuse::{FusedGraph, FusedNode, NodeKind};
use super::program::{
    ElementwiseOp, Fallback, Instruction, LanePattern, Layout, Matrix, Operand, Product, Program,
    Reduce,
};
use super::schedule::{FusedLoop, schedule_loops};
use crate::ir::Op;
use crate::math::simd::{AlignedBuffer, LANES};

/// The size of a tile: 4 KiB, so that a tile of each of 8 live vectors fits a 32 KiB L1 cache.
const TILE_PACKS: usize = 64;
/// Longer data (over 64 KiB) are shared between evaluators and fetched tile by tile. A heuristic
/// that trades a copy in each run against the memory of each evaluator.
const MAX_RESIDENT_PACKS: usize = 1024;
/// A matrix with more entries (over 8 MiB) is not packed: it is read from main memory in either
/// order, so a second copy gains little. A heuristic.
const MAX_PACKED_MATRIX_LEN: usize = 1 << 20;
/// How many of the most recently packed matrices are searched for reuse, which keeps compilation
/// linear in the number of matrices.
const MATRIX_CACHE_DEPTH: usize = 8;
/// The last use of a program's outputs.
const LIVE_OUT: usize = usize::MAX;

/// Where the value of a node is in memory.
#[derive(Clone, Copy)]
enum Storage {
    /// No instruction has needed it yet, or it is dead.
    Unallocated,
    /// The whole value, from this slot.
    Full(usize),
    /// Only the current tile, from this slot.
    Tile(usize),
}

struct PackedMatrix {
    source: Arc<[f64]>,
    column_count: usize,
    packs: Arc<AlignedBuffer>,
}

struct CodeGenerator<'a> {
    layout: Layout,
    /// The number of elements in a tile.
    tile_len: usize,
    nodes: &'a [FusedNode],
    storage: Vec<Storage>,
    allocator: Allocator,
    instructions: Vec<Instruction>,
    packed_matrices: Vec<PackedMatrix>,
    /// The scans that run tile by tile, by node index.
    tiled_scans: FxHashMap<usize, CompiledScan>,
}

pub(super) fn generate_program(graph: &FusedGraph, layout: Layout) -> Program {
    let nodes = &*graph.nodes;
    let tile_len = TILE_PACKS * LANES / layout.width();
    let loops = schedule_loops(nodes, tile_len);
    // The index of the last loop that reads each node.
    let mut last_uses = vec![0; nodes.len()];
    for (loop_index, fused_loop) in loops.iter().enumerate() {
        for &index in &fused_loop.nodes {
            for &arg in &nodes[index].args {
                last_uses[arg] = loop_index;
            }
        }
    }
    for &output in &graph.outputs {
        last_uses[output] = LIVE_OUT;
    }

    let mut generator = CodeGenerator {
        layout,
        tile_len,
        nodes,
        storage: vec![Storage::Unallocated; nodes.len()],
        allocator: Allocator::default(),
        instructions: Vec::new(),
        packed_matrices: Vec::new(),
        tiled_scans: FxHashMap::default(),
    };
    let mut active_inputs: Vec<Operand> = (0..graph.active_count + graph.fixed_count)
        .map(|input| generator.locate_value(input))
        .collect();
    let fixed_inputs = active_inputs.split_off(graph.active_count);
    for (loop_index, fused_loop) in loops.iter().enumerate() {
        generator.emit_loop(fused_loop, |index| last_uses[index] > loop_index);
    }
    let outputs: Vec<Operand> = graph
        .outputs
        .iter()
        .map(|&output| generator.locate_value(output))
        .collect();
    Program {
        layout,
        instructions: generator.instructions,
        pack_count: generator.allocator.pack_count(),
        constants: generator.allocator.constants,
        active_inputs,
        fixed_inputs,
        output_len: outputs.iter().map(|output| output.len).sum(),
        outputs,
    }
}

impl CodeGenerator<'_> {
    /// Returns the operand for node `index`. Inputs and constants are allocated on first use.
    fn locate_value(&mut self, index: usize) -> Operand {
        let FusedNode { kind, len, .. } = &self.nodes[index];
        let slot = match self.storage[index] {
            Storage::Full(slot) | Storage::Tile(slot) => slot,
            Storage::Unallocated => {
                let pack_count = self.layout.pack_count(*len);
                let slot = match kind {
                    NodeKind::Constant(values) => {
                        self.allocator.allocate_constant(pack_count, values.clone())
                    }
                    _ => self.allocator.allocate_persistent(pack_count),
                };
                self.storage[index] = Storage::Full(slot);
                slot
            }
        };
        Operand { slot, len: *len }
    }

    /// Like `locate_value`, but with the slot of the tile that begins at element `start`.
    fn locate_tile(&mut self, index: usize, start: usize) -> Operand {
        let mut operand = self.locate_value(index);
        if operand.len > 1 && matches!(self.storage[index], Storage::Full(_)) {
            operand.slot += self.layout.pack_count(start);
        }
        operand
    }

    /// Emits a loop. `is_live_after` tells whether a node is used after it.
    fn emit_loop(&mut self, fused_loop: &FusedLoop, is_live_after: impl Fn(usize) -> bool) {
        let nodes = self.nodes;
        let is_tiled = fused_loop.len > self.tile_len;
        let is_tile_local =
            |index: usize| is_tiled && nodes[index].produces_tiles() && !is_live_after(index);
        for &index in &fused_loop.nodes {
            if !is_tile_local(index) {
                self.allocate_result(index);
            }
        }
        if is_tiled {
            self.emit_tiles(fused_loop, is_tile_local);
        } else {
            self.emit_node(fused_loop.nodes[0], 0..fused_loop.len);
        }
        for &index in &fused_loop.nodes {
            for &arg in &nodes[index].args {
                if let Storage::Full(slot) = self.storage[arg]
                    && !is_live_after(arg)
                    && !nodes[arg].is_leaf()
                {
                    self.allocator
                        .release(slot, self.layout.pack_count(nodes[arg].len));
                    self.storage[arg] = Storage::Unallocated;
                }
            }
        }
    }

    /// Allocates the whole result of node `index`, and clears it if the node accumulates into it.
    fn allocate_result(&mut self, index: usize) {
        let node = &self.nodes[index];
        let pack_count = self.layout.pack_count(node.len);
        let slot = self.allocator.allocate(pack_count);
        self.storage[index] = Storage::Full(slot);
        if matches!(node.kind, NodeKind::Scatter(_) | NodeKind::VectorMatrix(_)) {
            self.instructions
                .push(Instruction::Zero(slot..slot + pack_count));
        }
    }

    fn emit_tiles(&mut self, fused_loop: &FusedLoop, is_tile_local: impl Fn(usize) -> bool) {
        let nodes = self.nodes;
        let mut last_users: FxHashMap<usize, usize> = FxHashMap::default();
        for &index in &fused_loop.nodes {
            for &arg in &nodes[index].args {
                last_users.insert(arg, index);
            }
        }
        for start in (0..fused_loop.len).step_by(self.tile_len) {
            let range = start..fused_loop.len.min(start + self.tile_len);
            for &index in &fused_loop.nodes {
                if is_tile_local(index) {
                    self.storage[index] = Storage::Tile(self.allocator.allocate(TILE_PACKS));
                }
                if nodes[index].consumes_tiles() {
                    self.fetch_shared_data(index, &range);
                }
                self.emit_node(index, range.clone());
                for &arg in &nodes[index].args {
                    if let Storage::Tile(slot) = self.storage[arg]
                        && (last_users[&arg] == index || nodes[arg].is_leaf())
                    {
                        self.allocator.release(slot, TILE_PACKS);
                        self.storage[arg] = Storage::Unallocated;
                    }
                }
            }
        }
    }

    /// Fetches `range` of each constant argument of node `index` that is too long to be resident.
    fn fetch_shared_data(&mut self, index: usize, range: &Range<usize>) {
        for &arg in &self.nodes[index].args {
            if let NodeKind::Constant(values) = &self.nodes[arg].kind
                && let Storage::Unallocated = self.storage[arg]
                && self.layout.pack_count(values.len()) > MAX_RESIDENT_PACKS
            {
                let out = self.allocator.allocate(TILE_PACKS);
                self.storage[arg] = Storage::Tile(out);
                self.instructions.push(Instruction::Fetch {
                    layout: self.layout,
                    values: values.clone(),
                    range: range.clone(),
                    out,
                });
            }
        }
    }

    /// Emits the instruction for the iterations `range` of node `index`.
    fn emit_node(&mut self, index: usize, range: Range<usize>) {
        let layout = self.layout;
        let node = &self.nodes[index];
        let arg_start = if node.consumes_tiles() {
            range.start
        } else {
            0
        };
        let out_start = if node.produces_tiles() {
            range.start
        } else {
            0
        };
        let args: SmallVec<Operand, 4> = node
            .args
            .iter()
            .map(|&arg| self.locate_tile(arg, arg_start))
            .collect();
        let out = self.locate_tile(index, out_start);
        let value_count = range.len() * layout.width();
        let instruction = match &node.kind {
            NodeKind::Input | NodeKind::Constant(_) => return,
            NodeKind::Map(func) => {
                let op = ElementwiseOp::new(*func, out.slot, &args);
                match self.instructions.last_mut() {
                    _ if node.len > 1 => Instruction::Map { op, value_count },
                    Some(Instruction::Scalars(_, ops)) => return ops.push(op),
                    _ => Instruction::Scalars(layout, vec![op]),
                }
            }
            &NodeKind::Reduce(kind) => Instruction::Reduce(Reduce {
                kind,
                layout,
                out: out.slot,
                args: [args[0].slot, args[args.len() - 1].slot],
                value_count,
                accumulate: range.start > 0,
            }),
            NodeKind::Gather(indices) if layout == Layout::Batch => Instruction::GatherPacks {
                indices: indices.clone(),
                range,
                from: args[0].slot,
                out: out.slot,
            },
            NodeKind::Scatter(indices) if layout == Layout::Batch => Instruction::ScatterPacks {
                indices: indices.clone(),
                range,
                from: args[0].slot,
                out: out.slot,
            },
            NodeKind::Gather(indices) => build_gather(&indices[range], args[0], out),
            NodeKind::Scatter(indices) => {
                let discard_offset = (DISCARD_SLOT * LANES) as u32;
                Instruction::Scatter {
                    patterns: build_lane_patterns(&indices[range], out.slot, &|_| discard_offset),
                    from: args[0].slot,
                }
            }
            NodeKind::MatrixVector(values) => {
                let column_count = values.len() / node.len;
                let product = self.build_product(values, range, column_count, args[0], out);
                Instruction::MatrixVector(product)
            }
            NodeKind::VectorMatrix(values) => {
                Instruction::VectorMatrix(self.build_product(values, range, node.len, args[0], out))
            }
            NodeKind::TiledScan(recurrence) => self
                .tiled_scans
                .entry(index)
                .or_insert_with(|| CompiledScan::new(&mut self.allocator, recurrence, &args))
                .build_next_tile(
                    layout,
                    &args,
                    Operand {
                        slot: out.slot,
                        len: range.len(),
                    },
                ),
            NodeKind::Untiled(Op::Concat) => return self.emit_concat(&args, out),
            NodeKind::Untiled(op) => return self.emit_untiled(op, &args, out),
        };
        self.instructions.push(instruction);
    }

    fn emit_concat(&mut self, args: &[Operand], out: Operand) {
        let mut to = out.slot * LANES;
        for arg in args {
            let from = arg.slot * LANES;
            let len = arg.len * self.layout.width();
            self.instructions.push(Instruction::Copy { from, to, len });
            to += len;
        }
    }

    fn emit_untiled(&mut self, op: &Op, args: &[Operand], out: Operand) {
        let layout = self.layout;
        let instruction = match op {
            Op::Scan(recurrence) => CompiledScan::new(&mut self.allocator, recurrence, args)
                .build_next_tile(layout, args, out),
            Op::Ode(system) => compile_ode(&mut self.allocator, layout, system, args, out),
            op => Instruction::Fallback(Box::new(Fallback {
                layout,
                op: op.clone(),
                args: args.to_vec(),
                out,
            })),
        };
        self.instructions.push(instruction);
        if layout == Layout::Single && out.len == 1 {
            self.instructions.push(Instruction::Splat(out.slot));
        }
    }

    fn build_product(
        &mut self,
        values: &Arc<[f64]>,
        rows: Range<usize>,
        column_count: usize,
        vector: Operand,
        out: Operand,
    ) -> Product {
        let matrix = if self.layout == Layout::Batch {
            Matrix::Broadcast(values.clone())
        } else if values.len() > MAX_PACKED_MATRIX_LEN && column_count >= LANES {
            Matrix::Unpacked(values.clone())
        } else {
            Matrix::Packed(self.find_or_pack_matrix(values, column_count))
        };
        Product {
            matrix,
            rows,
            column_count,
            vector: vector.slot,
            out: out.slot,
        }
    }

    fn find_or_pack_matrix(
        &mut self,
        values: &Arc<[f64]>,
        column_count: usize,
    ) -> Arc<AlignedBuffer> {
        for matrix in self.packed_matrices.iter().rev().take(MATRIX_CACHE_DEPTH) {
            if Arc::ptr_eq(&matrix.source, values) && matrix.column_count == column_count {
                return matrix.packs.clone();
            }
        }
        let packs = Arc::new(pack_matrix(values, column_count));
        self.packed_matrices.push(PackedMatrix {
            source: values.clone(),
            column_count,
            packs: packs.clone(),
        });
        packs
    }
}

/// Rearranges a row-major matrix as `Matrix::Packed`, with rows of zeros as padding.
fn pack_matrix(values: &[f64], column_count: usize) -> AlignedBuffer {
    let mut packs =
        AlignedBuffer::zeros((values.len() / column_count).div_ceil(LANES) * column_count);
    for (row_index, row) in values.chunks_exact(column_count).enumerate() {
        let panel = &mut packs[row_index / LANES * column_count..];
        for (pack, &value) in panel.iter_mut().zip(row) {
            pack[row_index % LANES] = value;
        }
    }
    packs
}

/// Builds a gather in `Layout::Single`. The unused lanes of a scalar repeat it; those of a vector
/// read on consecutively, so that the last pack can still be `Contiguous`.
fn build_gather(indices: &[u32], source: Operand, out: Operand) -> Instruction {
    let padding_slot = source.slot + Layout::Single.pack_count(source.len);
    let max_offset = (padding_slot * LANES + LANES - 1) as u32;
    let pad = |previous: u32| max_offset.min(previous + u32::from(out.len > 1));
    Instruction::Gather {
        patterns: build_lane_patterns(indices, source.slot, &pad),
        out: out.slot,
    }
}

/// Classifies each pack of `indices` into the vector at `slot`. For a lane past the end of
/// `indices`, `pad` gives the offset from that of the previous lane.
fn build_lane_patterns(indices: &[u32], slot: usize, pad: &dyn Fn(u32) -> u32) -> Vec<LanePattern> {
    let classify = |chunk: &[u32]| {
        let mut offsets = [0; LANES];
        for lane in 0..LANES {
            offsets[lane] = match chunk.get(lane) {
                Some(index) => (slot * LANES) as u32 + index,
                None => pad(offsets[lane - 1]),
            };
        }
        let first = offsets[0];
        if offsets == [first; LANES] {
            LanePattern::Splat(first)
        } else if offsets.into_iter().eq(first..first + LANES as u32) {
            LanePattern::Contiguous(first)
        } else {
            LanePattern::Indexed(offsets)
        }
    };
    indices.chunks(LANES).map(classify).collect()
}
