# The standard workload: periods from 0.2 s to 2 minutes, with finer profiles for the longer ones.
processes: 1
data:
  format: presto
dmselect:
  min:
  max:
  dmsinb_max:
dereddening:
  rmed_width: 5.0
  rmed_minpts: 101
ranges:
  - name: short
    ffa_search: {period_min: 0.2, period_max: 0.5, bins_min: 240, bins_max: 260, fpmin: 1}
    find_peaks: {smin: 6.0}
    candidates: {bins: 256}
  - name: medium
    ffa_search: {period_min: 0.5, period_max: 2.0, bins_min: 480, bins_max: 520, fpmin: 1}
    find_peaks: {smin: 6.0}
    candidates: {bins: 512}
  - name: long
    ffa_search: {period_min: 2.0, period_max: 120.0, bins_min: 960, bins_max: 1040, fpmin: 1}
    find_peaks: {smin: 6.0}
    candidates: {bins: 1024}
candidate_filters:
  snr_min: 7.0
  remove_harmonics: true
