//! A reader for the TrueType tables of the built-in font, after the OpenType specification.
//!
//! It reads only the formats that DejaVu Sans uses: a format 12 `cmap` subtable, long `loca`
//! offsets, and composite glyphs whose components are translated but not scaled. It is never given
//! another font, and a test decodes every glyph, so malformed data is not handled. A general parser
//! (`skrifa`) took a sixth of the CPU time of a cold release build.

use std::sync::LazyLock;

/// DejaVu Sans.
pub(super) static FONT: LazyLock<Font> = LazyLock::new(|| Font::parse(dejavu::sans::regular()));

/// The index of a glyph in the font. Glyph 0 is `.notdef`, the box for a missing character.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct GlyphId(usize);

impl GlyphId {
    pub(super) const NOTDEF: Self = Self(0);
}

/// A point of a contour, in font units with y upwards.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct ContourPoint {
    pub x: i16,
    pub y: i16,
    /// Whether the contour passes through the point. Otherwise it is a quadratic control point.
    pub is_on_curve: bool,
}

/// The tables of a font.
pub(super) struct Font {
    pub units_per_em: u16,
    /// The groups of the `cmap` subtable: first code point, last code point and first glyph.
    character_groups: &'static [[u8; 12]],
    /// The records of `hmtx`: advance width and left side bearing.
    horizontal_metrics: &'static [[u8; 4]],
    /// `loca`: the offset of each glyph in `glyph_data`, and then the end of the last.
    glyph_offsets: &'static [[u8; 4]],
    /// `glyf`.
    glyph_data: &'static [u8],
}

impl Font {
    fn parse(file: &'static [u8]) -> Self {
        let table = |tag| find_table(file, tag);
        let metric_count = usize::from(Reader(&table(b"hhea")[34..]).read_u16());
        Self {
            units_per_em: Reader(&table(b"head")[18..]).read_u16(),
            character_groups: find_character_groups(table(b"cmap")),
            horizontal_metrics: &table(b"hmtx").as_chunks().0[..metric_count],
            glyph_offsets: table(b"loca").as_chunks().0,
            glyph_data: table(b"glyf"),
        }
    }

    /// Returns the glyph of `character`, if the font has one.
    pub(super) fn find_glyph(&self, character: char) -> Option<GlyphId> {
        let code_point = character as usize;
        let group_index = self
            .character_groups
            .partition_point(|group| Reader(&group[4..]).read_u32() < code_point);
        let group = self.character_groups.get(group_index)?;
        let offset = code_point.checked_sub(Reader(group).read_u32())?;
        Some(GlyphId(Reader(&group[8..]).read_u32() + offset))
    }

    /// The advance width of `glyph`, in font units. Glyphs after the last record share its width.
    pub(super) fn advance_width(&self, glyph: GlyphId) -> u16 {
        let index = glyph.0.min(self.horizontal_metrics.len() - 1);
        Reader(&self.horizontal_metrics[index]).read_u16()
    }

    /// Decodes the closed contours of `glyph`.
    pub(super) fn decode_contours(&self, glyph: GlyphId) -> Vec<Vec<ContourPoint>> {
        let start = Reader(&self.glyph_offsets[glyph.0]).read_u32();
        let end = Reader(&self.glyph_offsets[glyph.0 + 1]).read_u32();
        if start == end {
            return Vec::new();
        }
        let mut reader = Reader(&self.glyph_data[start..end]);
        let contour_count = reader.read_i16();
        let _bounding_box = reader.read_bytes::<8>();
        // A negative count marks a composite glyph.
        match usize::try_from(contour_count) {
            Ok(contour_count) => decode_simple_glyph(reader, contour_count),
            Err(_) => self.decode_composite_glyph(reader),
        }
    }

    fn decode_composite_glyph(&self, mut reader: Reader) -> Vec<Vec<ContourPoint>> {
        const ARG_1_AND_2_ARE_WORDS: u16 = 0x01;
        const MORE_COMPONENTS: u16 = 0x20;
        let mut contours = Vec::new();
        loop {
            let flags = reader.read_u16();
            let mut component = self.decode_contours(GlyphId(reader.read_u16().into()));
            let [x_offset, y_offset] = if flags & ARG_1_AND_2_ARE_WORDS != 0 {
                [reader.read_i16(), reader.read_i16()]
            } else {
                reader.read_bytes().map(|byte| byte.cast_signed().into())
            };
            for point in component.iter_mut().flatten() {
                point.x += x_offset;
                point.y += y_offset;
            }
            contours.append(&mut component);
            if flags & MORE_COMPONENTS == 0 {
                return contours;
            }
        }
    }
}

fn find_table(file: &'static [u8], tag: &[u8; 4]) -> &'static [u8] {
    let table_count = usize::from(Reader(&file[4..]).read_u16());
    let records = &file[12..].as_chunks::<16>().0[..table_count];
    let record = records
        .iter()
        .find(|record| record.starts_with(tag))
        .expect("the built-in font has every required table");
    let mut reader = Reader(&record[8..]);
    &file[reader.read_u32()..][..reader.read_u32()]
}

/// Returns the groups of the format 12 (segmented coverage) subtable of `cmap`.
fn find_character_groups(cmap: &'static [u8]) -> &'static [[u8; 12]] {
    let subtable_count = usize::from(Reader(&cmap[2..]).read_u16());
    let subtable = cmap[4..].as_chunks::<8>().0[..subtable_count]
        .iter()
        .map(|record| &cmap[Reader(&record[4..]).read_u32()..])
        .find(|subtable| Reader(subtable).read_u16() == 12)
        .expect("the built-in font has a format 12 `cmap` subtable");
    let group_count = Reader(&subtable[12..]).read_u32();
    &subtable[16..].as_chunks().0[..group_count]
}

fn decode_simple_glyph(mut reader: Reader, contour_count: usize) -> Vec<Vec<ContourPoint>> {
    const ON_CURVE_POINT: u8 = 0x01;
    const X_SHORT_VECTOR: u8 = 0x02;
    const Y_SHORT_VECTOR: u8 = 0x04;
    const REPEAT_FLAG: u8 = 0x08;
    const X_IS_SAME_OR_POSITIVE: u8 = 0x10;
    const Y_IS_SAME_OR_POSITIVE: u8 = 0x20;

    let mut boundaries = vec![0];
    for _ in 0..contour_count {
        boundaries.push(usize::from(reader.read_u16()) + 1);
    }
    let hinting_len = usize::from(reader.read_u16());
    reader.0 = &reader.0[hinting_len..];

    let mut flags = Vec::new();
    while flags.len() < boundaries[contour_count] {
        let flag = reader.read_u8();
        let repeat_count = match flag & REPEAT_FLAG {
            0 => 0,
            _ => usize::from(reader.read_u8()),
        };
        flags.resize(flags.len() + 1 + repeat_count, flag);
    }
    let xs = reader.read_coordinates(&flags, X_SHORT_VECTOR, X_IS_SAME_OR_POSITIVE);
    let ys = reader.read_coordinates(&flags, Y_SHORT_VECTOR, Y_IS_SAME_OR_POSITIVE);
    let point = |index: usize| ContourPoint {
        x: xs[index],
        y: ys[index],
        is_on_curve: flags[index] & ON_CURVE_POINT != 0,
    };
    boundaries
        .array_windows()
        .map(|&[start, end]| (start..end).map(point).collect())
        .collect()
}

/// A cursor over big-endian data.
struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn read_bytes<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, rest) = self
            .0
            .split_first_chunk()
            .expect("the built-in font is not truncated");
        self.0 = rest;
        *bytes
    }

    fn read_u8(&mut self) -> u8 {
        u8::from_be_bytes(self.read_bytes())
    }

    fn read_u16(&mut self) -> u16 {
        u16::from_be_bytes(self.read_bytes())
    }

    fn read_i16(&mut self) -> i16 {
        i16::from_be_bytes(self.read_bytes())
    }

    /// Every 32-bit field that is read is an offset, a count or an index, hence `usize`.
    fn read_u32(&mut self) -> usize {
        u32::from_be_bytes(self.read_bytes()) as usize
    }

    /// Reads one delta-encoded coordinate for each of `flags`. With `short_bit` set, the delta is
    /// a byte whose sign is `same_or_positive_bit`; otherwise that bit means a delta of zero.
    fn read_coordinates(
        &mut self,
        flags: &[u8],
        short_bit: u8,
        same_or_positive_bit: u8,
    ) -> Vec<i16> {
        let mut coordinates = Vec::with_capacity(flags.len());
        let mut coordinate = 0;
        for flag in flags {
            coordinate += match (flag & short_bit != 0, flag & same_or_positive_bit != 0) {
                (true, true) => i16::from(self.read_u8()),
                (true, false) => -i16::from(self.read_u8()),
                (false, true) => 0,
                (false, false) => self.read_i16(),
            };
            coordinates.push(coordinate);
        }
        coordinates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A polynomial hash with multiplier 31, modulo 2^64.
    fn update_checksum(checksum: &mut u64, values: &[i64]) {
        for &value in values {
            *checksum = checksum.wrapping_mul(31).wrapping_add_signed(value);
        }
    }

    // The expected checksums are those of the same values as fontTools decodes them.

    #[test]
    fn every_character_has_the_reference_glyph_and_width() {
        let mut checksum = 0;
        for character in char::MIN..=char::MAX {
            if let Some(glyph) = FONT.find_glyph(character) {
                let width = FONT.advance_width(glyph);
                let values = [character as i64, glyph.0 as i64, width.into()];
                update_checksum(&mut checksum, &values);
            }
        }
        assert_eq!(checksum, 1_987_920_143_031_412_646);
    }

    #[test]
    fn every_glyph_has_the_reference_contours() {
        let mut checksum = 0;
        for index in 0..FONT.glyph_offsets.len() - 1 {
            for contour in FONT.decode_contours(GlyphId(index)) {
                update_checksum(&mut checksum, &[contour.len() as i64]);
                for point in contour {
                    let values = [point.x.into(), point.y.into(), point.is_on_curve.into()];
                    update_checksum(&mut checksum, &values);
                }
            }
        }
        assert_eq!(checksum, 17_881_300_286_621_613_203);
    }
}
