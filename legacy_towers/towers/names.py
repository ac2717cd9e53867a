"""The names of the tensors that we add to a checkpoint, beside those that a legacy script stored."""

OWN_SCOPE = "legacy_towers/"

EXACT_STEP = OWN_SCOPE + "step"
LOSS_SCALE = OWN_SCOPE + "loss_scale"
GOOD_STEPS = OWN_SCOPE + "good_steps"
CARRIED_STATE_SCOPE = OWN_SCOPE + "state/"
LOCAL_SCOPE = OWN_SCOPE + "local/"
HOOK_SCOPE = OWN_SCOPE + "hooks/"
