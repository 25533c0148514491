//! Between rows that lie along the vectors, and rows that each have a lane.
//!
//! Both ways work on *tiles* of 8 bins. A wide vector is several groups of 8 lanes, each of which
//! is transposed on its own, because only shuffles within such a group are cheap.

use fearless_simd::prelude::*;

use super::butterfly::unrolled;
use super::memory::{WIDEST, load, store};

/// The bins in a tile.
pub const TILE: usize = 8;

/// Writes a vector for each of 8 bins to `columns`. `row` gives where a lane's bins lie.
///
/// # Safety
///
/// All those values must be readable or writable.
#[inline(always)]
pub unsafe fn to_columns<S: Simd>(
    simd: S,
    mut row: impl FnMut(usize) -> *const i16,
    columns: *mut i16,
) {
    let lanes = S::i16s::LEN;
    let mut tile = [S::i16s::splat(simd, 0); TILE];
    unrolled!(INDEX < TILE, {
        let mut groups = [[0; TILE]; WIDEST / TILE];
        unrolled!(GROUP < S::i16s::LEN / TILE, {
            // SAFETY: the caller vouches for the row.
            groups[GROUP] = unsafe { row(GROUP * TILE + INDEX).cast::<[i16; TILE]>().read() }
        }, 0 1 2 3);
        tile[INDEX] = S::i16s::from_slice(simd, &groups.as_flattened()[..lanes]);
    });
    let tile = transposed::<S>(tile);
    unrolled!(BIN < TILE, {
        // SAFETY: the caller vouches for the columns.
        unsafe { store::<S>(columns.add(BIN * lanes), tile[BIN]) }
    });
}

/// Reads a vector for each of 8 bins from `columns`, and writes each lane's bins to its row. The
/// rows lie `stride` apart.
///
/// # Safety
///
/// All those values must be readable or writable.
#[inline(always)]
pub unsafe fn to_rows<S: Simd>(simd: S, columns: *const i16, rows: *mut i16, stride: usize) {
    let mut tile = [S::i16s::splat(simd, 0); TILE];
    unrolled!(BIN < TILE, {
        // SAFETY: the caller vouches for the columns.
        tile[BIN] = unsafe { load(simd, columns.add(BIN * S::i16s::LEN)) }
    });
    let tile = transposed::<S>(tile);
    unrolled!(INDEX < TILE, {
        unrolled!(GROUP < S::i16s::LEN / TILE, {
            let bins = tile[INDEX].as_slice().as_chunks::<TILE>().0[GROUP];
            // SAFETY: the caller vouches for the rows.
            unsafe { rows.add((GROUP * TILE + INDEX) * stride).cast::<[i16; TILE]>().write(bins) }
        }, 0 1 2 3);
    });
}

/// Interleaving the first half of the vectors with the second, three times, transposes them.
#[inline(always)]
fn transposed<S: Simd>(mut tile: [S::i16s; TILE]) -> [S::i16s; TILE] {
    unrolled!(ROUND < 3, {
        let before = tile;
        unrolled!(PAIR < 4, {
            (tile[2 * PAIR], tile[2 * PAIR + 1]) = interleave::<S>(before[PAIR], before[PAIR + 4])
        }, 0 1 2 3);
    }, 0 1 2);
    tile
}

/// Interleaves the low halves of each group of 8 lanes, and the high halves.
#[inline(always)]
fn interleave<S: Simd>(one: S::i16s, two: S::i16s) -> (S::i16s, S::i16s) {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        use fearless_simd::{i16x16, i16x32};
        let simd = one.token();
        macro_rules! with {
            ($level:ident, $vector:ident, $kernel:ident) => {
                if let (Some(token), true) =
                    (simd.level().$level(), S::i16s::LEN == $vector::<S>::LEN)
                {
                    let one = $vector::from_slice(token, one.as_slice());
                    let two = $vector::from_slice(token, two.as_slice());
                    let [low, high] = x86::$kernel(token, one, two);
                    return (
                        S::i16s::from_slice(simd, low.as_slice()),
                        S::i16s::from_slice(simd, high.as_slice()),
                    );
                }
            };
        }
        with!(as_avx512, i16x32, interleave_512);
        with!(as_avx2, i16x16, interleave_256);
    }
    assert_eq!(S::i16s::LEN, TILE);
    one.interleave(two)
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86 {
    #[cfg(target_arch = "x86")]
    use std::arch::x86::*;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx2, Avx512, i16x16, i16x32, kernel};

    kernel!(
        #[inline(always)]
        pub fn interleave_256(
            token: Avx2,
            one: i16x16<Avx2>,
            two: i16x16<Avx2>,
        ) -> [i16x16<Avx2>; 2] {
            let (one, two) = (one.into(), two.into());
            [
                _mm256_unpacklo_epi16(one, two).simd_into(token),
                _mm256_unpackhi_epi16(one, two).simd_into(token),
            ]
        }
    );

    kernel!(
        #[inline(always)]
        pub fn interleave_512(
            token: Avx512,
            one: i16x32<Avx512>,
            two: i16x32<Avx512>,
        ) -> [i16x32<Avx512>; 2] {
            let (one, two) = (one.into(), two.into());
            [
                _mm512_unpacklo_epi16(one, two).simd_into(token),
                _mm512_unpackhi_epi16(one, two).simd_into(token),
            ]
        }
    );
}
