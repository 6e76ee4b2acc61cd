#!/usr/bin/env bash
# The papers' tables, as far as public data allow. Each ends in a report on the test cases, over three seeds.
#
#     benchmarks/reproduce.sh TABLE DATA_SET_NUMBER DOWNLOAD [SECOND_DOWNLOAD] [-- FLAGS OF nnUNetSSL_benchmark]
#
# docs/reproducing.md lists the tables. LABELED overrides the labelled share, and SOURCE=synapse or mmwhs the data of
# RAHP's ablations. Run it again to go on after an interruption.
set -euo pipefail
[[ $# -ge 3 ]] || { sed -n '2,7s/^# \?//p' "$0" >&2 && exit 2; }
table=$1 dataset=$((10#$2)) download=$3
shift 3
second=
if [[ $# -gt 0 && $1 != -- ]]; then second=$1 && shift; fi
[[ ${1:-} == -- ]] && shift
prefix=Dataset$(printf %03d "$dataset")_

# A folder's presence would not tell a finished step from an interrupted one, or from one with other data.
once() { # ROOT STEP COMMAND...
    grep -qsxF -- "$2" "$1/$prefix"*/reproduced.txt && return
    "${@:3}"
    echo "$2" >>"$(echo "$1/$prefix"*)/reproduced.txt"
}
convert_anew() { # refuses a number that is taken
    nnUNetSSL_convert "$@"
    rm -f "$nnUNet_preprocessed/$prefix"*/reproduced.txt
}
convert() { # SOURCE DEFAULT_SHARE [OPTIONS]
    local share=${LABELED:-$2}
    once "$nnUNet_raw" "$1 $share${second:+ pooled}" convert_anew "$1" "$download" -d "$dataset" --labeled "$share" "${@:3}"
}
plan() { # CONFIGURATION PLANNER PLANS [OPTIONS]
    configuration=$1 plans=$3
    once "$nnUNet_preprocessed" "$plans $1" \
        nnUNetSSL_plan_and_preprocess -d "$dataset" -c "$1" -pl "$2" -overwrite_plans_name "$plans" "${@:4}"
}
trainers=()
compare() { for method; do trainers+=("nnUNetTrainer$method"); done; }
variant() { # METHOD NAME KEY=VALUE...
    nnUNetSSL_configure -d "$dataset" -c "$configuration" -p "$plans" --name "$2" "${@:3}"
    trainers+=("nnUNetTrainer$1:$2")
}
rahp_on() { # SOURCE
    case $1 in
    acdc) convert acdc 3 ;;
    synapse) convert synapse 5% --organs 8 --slices ;;
    mmwhs) convert mmwhs 5% --slices ;;
    *) echo "SOURCE must be acdc, synapse or mmwhs, not $1." >&2 && exit 2 ;;
    esac
    plan 2d RAHPPlanner nnUNetRAHPPlans
    compare RAHP
}
rahp_ablation() { rahp_on "${SOURCE:-acdc}"; }
udsmt_on() { # SOURCE [DEFAULT_SHARE]
    convert "$1" "${2:-15%}"
    plan 2d UDSMTPlanner nnUNetUDSMTPlans
    compare UDSMT
}
self_training() { # [PLANS OPTIONS]
    convert lits 30% ${second:+--sliver07 "$second"}
    plan 3d_fullres SelfTrainingPlanner "${1:-nnUNetSelfTrainingPlans}" "${@:2}"
    compare CRFSelfTraining
}

# No && between steps: it would turn set -e off inside them.
case $table in
defaults) convert acdc 3; plan 2d SSLPlanner nnUNetSSLPlans; compare SSL RAHP UDSMT CRFSelfTraining ;;
rahp-3) rahp_on acdc; compare CPS FixMatch BCP UniMatch ;;
rahp-4) rahp_on synapse; compare CPS FixMatch BCP UniMatch ;;
rahp-5) rahp_on mmwhs; compare CPS FixMatch BCP UniMatch ;;
rahp-6)
    rahp_ablation
    variant RAHP cross_teaching rahp.strong_perturbation=false rahp.feature_weight=0 rahp.rpal_weight=0
    variant RAHP strong rahp.feature_weight=0 rahp.rpal_weight=0
    variant RAHP feature rahp.strong_perturbation=false rahp.rpal_weight=0
    variant RAHP hybrid rahp.rpal_weight=0
    ;;
rahp-7) rahp_ablation; for size in 4 16; do variant RAHP "patch$size" rahp.rpal_patch=$size; done ;;
rahp-8) rahp_ablation; for gate in softmax none; do variant RAHP "gate_$gate" rahp.rpal_gate=$gate; done ;;
rahp-9)
    rahp_ablation
    for size in 32 128; do variant RAHP "size$size" rahp.rpal_size=$size; done
    for weight in 0.5 2; do variant RAHP "weight$weight" rahp.rpal_weight=$weight; done
    ;;
rahp-10) rahp_ablation; for tau in 0.85 0.98; do variant RAHP "tau$tau" rahp.threshold=$tau; done ;;
udsmt-2) udsmt_on kvasir; compare MeanTeacher UAMT ;;
udsmt-3) udsmt_on etis; compare MeanTeacher UAMT ;;
udsmt-4) udsmt_on colondb; compare MeanTeacher UAMT ;;
udsmt-6) udsmt_on kvasir 30%; compare MeanTeacher UAMT ;;
udsmt-8)
    udsmt_on kvasir
    variant UDSMT neither udsmt.guide=false udsmt.mask=false
    variant UDSMT mask_only udsmt.guide=false
    variant UDSMT guide_only udsmt.mask=false
    ;;
self-training-3) self_training ;;
self-training-4) self_training SelfTrainingNoAttention -attention none ;;
self-training-5) self_training SelfTrainingPlainSCSE -attention scse ;;
self-training-6) self_training; variant CRFSelfTraining no_crf self_training.crf=off ;;
*) echo "There is no table $table. See docs/reproducing.md." >&2 && exit 2 ;;
esac

once "$nnUNet_preprocessed" "nnUNetPlans $configuration" \
    nnUNetv2_plan_and_preprocess -d "$dataset" -c "$configuration" # for plain nnU-Net
nnUNetSSL_benchmark -d "$dataset" -c "$configuration" -p "$plans" -tr "${trainers[@]}" --on test -o "report_${table}_$dataset" "$@"
