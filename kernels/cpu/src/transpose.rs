//! Transposing a square of vectors.

use fearless_simd::prelude::*;

use crate::rows::LINE;

/// One round of a transposition: the even elements of two vectors, and the odd ones.
///
/// Wide vectors can be shuffled cheaply either within each group of four lanes, or by moving whole
/// groups. So rounds 0 and 1 work within the groups, and later rounds treat a group as one element.
#[inline(always)]
pub fn unzip<S: Simd, const ROUND: u32>(one: S::i32s, two: S::i32s) -> (S::i32s, S::i32s) {
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        let simd = one.token();
        macro_rules! with {
            ($level:ident, $vector:ident, $kernel:ident) => {
                if let (Some(token), true) =
                    (simd.level().$level(), S::i32s::LEN == $vector::<S>::LEN)
                {
                    let one = $vector::from_slice(token, one.as_slice());
                    let two = $vector::from_slice(token, two.as_slice());
                    let [even, odd] = x86::$kernel(token, one, two, ROUND < 2);
                    return (
                        S::i32s::from_slice(simd, even.as_slice()),
                        S::i32s::from_slice(simd, odd.as_slice()),
                    );
                }
            };
        }
        use fearless_simd::{i32x8, i32x16};
        with!(as_avx512, i32x16, unzip_512);
        with!(as_avx2, i32x8, unzip_256);
    }
    one.deinterleave(two)
}

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod x86 {
    #[cfg(target_arch = "x86")]
    use std::arch::x86::*;
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::*;

    use fearless_simd::prelude::*;
    use fearless_simd::{Avx2, Avx512, i32x8, i32x16, kernel};

    const EVEN: i32 = 0b10_00_10_00;
    const ODD: i32 = 0b11_01_11_01;

    kernel!(
        #[inline(always)]
        pub fn unzip_256(
            token: Avx2,
            one: i32x8<Avx2>,
            two: i32x8<Avx2>,
            within: bool,
        ) -> [i32x8<Avx2>; 2] {
            let (one, two) = (
                _mm256_castsi256_ps(one.into()),
                _mm256_castsi256_ps(two.into()),
            );
            let (even, odd) = match within {
                true => (
                    _mm256_shuffle_ps::<EVEN>(one, two),
                    _mm256_shuffle_ps::<ODD>(one, two),
                ),
                false => (
                    _mm256_permute2f128_ps::<0x20>(one, two),
                    _mm256_permute2f128_ps::<0x31>(one, two),
                ),
            };
            [
                _mm256_castps_si256(even).simd_into(token),
                _mm256_castps_si256(odd).simd_into(token),
            ]
        }
    );

    kernel!(
        #[inline(always)]
        pub fn unzip_512(
            token: Avx512,
            one: i32x16<Avx512>,
            two: i32x16<Avx512>,
            within: bool,
        ) -> [i32x16<Avx512>; 2] {
            let (one, two) = (
                _mm512_castsi512_ps(one.into()),
                _mm512_castsi512_ps(two.into()),
            );
            let (even, odd) = match within {
                true => (
                    _mm512_shuffle_ps::<EVEN>(one, two),
                    _mm512_shuffle_ps::<ODD>(one, two),
                ),
                false => (
                    _mm512_shuffle_f32x4::<EVEN>(one, two),
                    _mm512_shuffle_f32x4::<ODD>(one, two),
                ),
            };
            [
                _mm512_castps_si512(even).simd_into(token),
                _mm512_castps_si512(odd).simd_into(token),
            ]
        }
    );
}

/// Transposes the first vectors of `square`, as many as a vector has lanes. The first `DONE` rounds
/// are skipped, because the caller has already done them.
///
/// A round unzips each two neighbouring vectors, and puts the results in the first and the second
/// half of the square.
#[inline(always)]
pub fn transpose<S: Simd, const DONE: u32>(square: &mut [S::i32s; LINE]) {
    let half = S::i32s::LEN / 2;
    macro_rules! rounds {
        ($($round:literal)*) => {$(
            if const { DONE <= $round && $round < S::i32s::LEN.ilog2() } {
                let before = *square;
                for row in 0..half {
                    (square[row], square[row + half]) =
                        unzip::<S, $round>(before[2 * row], before[2 * row + 1]);
                }
            }
        )*};
    }
    rounds!(0 1 2 3);
}
