"""The keys that no converter reads. Each is known to leave inference alone, or is refused.

The lists follow `parser.c` and the forward passes of AlexeyAB's and pjreddie's Darknet.
"""

from dse.files.errors import InputError
from dse.importers.darknet.sections import Section

# Sections with no work in inference, whatever their keys.
TRAINING_SECTIONS = "dropout cost contrastive empty silence"

# Keys of training, tracking, display, scheduling and the picking of boxes.
_INERT = """
    absolute angle assisted_excitation beta_nms bias_match burnin_update class_scale classfix clip
    cls_normalizer coord_scale counters_per_class delta_normalizer dets_for_show dets_for_track
    dont_update dontsave dot embedding_layer exposure flip focal_loss forced grad_centr
    ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps
    learning_rate log map mask_scale max max_delta nms_kind noloss noobject_scale obj_normalizer
    object_scale objectness_smooth onlyforward random reorg rescore resize rotate saturation shift
    show_details side sim_thresh smooth sqrt stopbackward stream stretch stretch_sway sway thresh
    track_ciou_norm track_history_size train_only_bn truth truth_thresh uc_normalizer wait_stream
"""
# Keys that matter in some sections. Darknet does not read them in the others.
_READ_ELSEWHERE = """
    activation anchors antialiasing batch_normalize bin_output classes coords dilation filters from
    groups mask maxpool_depth new_coords num out_channels pad padding probability reverse scale
    scale_x_y size softmax stride stride_x stride_y
"""
_HARMLESS = {*_INERT.split(), *_READ_ELSEWHERE.split()}

_FORKS_DIFFER = "the forks of Darknet differ on it"
_DEVICES_DIFFER = "Darknet gives it one meaning on a GPU and another on a CPU"
_PARTLY_LOADED = "it leaves part of the layer untrained"
# Each key's value that changes nothing, and why another is refused.
_REFUSED = {
    "alpha": ("1", _FORKS_DIFFER),
    "beta": ("1", _FORKS_DIFFER),
    "background": ("0", _FORKS_DIFFER),
    "extra": ("0", _FORKS_DIFFER),
    "flatten": ("0", _FORKS_DIFFER),
    "binary": ("0", _DEVICES_DIFFER),
    "coordconv": ("0", _DEVICES_DIFFER),
    "maxpool_zero_nonmax": ("0", _DEVICES_DIFFER),
    "spatial": ("0", _DEVICES_DIFFER),
    "dontload": ("0", _PARTLY_LOADED),
    "dontloadscales": ("0", _PARTLY_LOADED),
    "numload": ("0", _PARTLY_LOADED),
    "tree": ("", "dse does not compute a hierarchy of classes"),
    "yolo_point": ("center", "dse decodes boxes from their centres"),
}


def check_unread_keys(section: Section, is_trained: bool) -> None:
    """Without trained values there is no function to get wrong, so only slips are refused."""
    unread = [key for key in section.unread if key not in _HARMLESS]
    section.check_spelling(key for key in unread if key not in _REFUSED)
    if not is_trained or section.kind in TRAINING_SECTIONS.split():
        return
    for key in unread:
        if key not in _REFUSED:
            raise InputError(
                f"unknown key '{key[:40]}', which may change the result in some fork of Darknet. "
                "Remove it if it does not."
            )
        neutral, reason = _REFUSED[key]
        if section.options[key].removesuffix(".0") != neutral:
            raise refusal(section, key, reason)


def refusal(section: Section, key: str, reason: str) -> InputError:
    setting = f"{key}={section.options[key][:40]}" if key in section.options else f"no '{key}'"
    return InputError(
        f"cannot compute a layer with {setting}: {reason}. "
        "Change the key, or move the .weights file away to cost the model without its values."
    )
