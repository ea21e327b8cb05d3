# Usage: make -j2 -f .ci/both.mk FIRST=GOALS SECOND=GOALS
#
# Makes two lists of the Makefile's goals side by side, and each list in its order.

.PHONY: both FIRST SECOND
both: FIRST SECOND
FIRST SECOND:
	@$(MAKE) $($@)
