# Each mutant switches on one bug from infra/workspace/faults.py. `matrix audit` checks that these rows then fail.
# To see one for yourself: matrix demo --fault rejects_after_write

mutants:
  unclassified_host:          {vars: {faults: unclassified_host}, caught_by: [H1, H4]}
  local_points_at_prod:       {vars: {faults: local_points_at_prod}, caught_by: [H1, H2, H4]}
  worker_knows_ops_url:       {vars: {faults: worker_knows_ops_url}, caught_by: [H3]}
  unknown_risk_policy:        {vars: {faults: unknown_risk_policy}, caught_by: [H5]}
  bridge_export_renamed:      {vars: {faults: bridge_export_renamed}, caught_by: [H9]}
  launcher_skips_admin_check: {vars: {faults: launcher_skips_admin_check}, caught_by: [H10]}
  runtime_never_ready:        {vars: {faults: runtime_never_ready}, caught_by: [V1]}
  invented_answer:            {vars: {faults: invented_answer}, caught_by: [V2, V3, V8, P6]}
  preview_executes:           {vars: {faults: preview_executes}, caught_by: [V4, V6, V9, P7]}
  card_not_saved:             {vars: {faults: card_not_saved}, caught_by: [V5, P8]}
  comment_not_saved:          {vars: {faults: comment_not_saved}, caught_by: [V7]}
  patch_not_saved:            {vars: {faults: patch_not_saved}, caught_by: [V9]}
  stop_leaves_child:          {vars: {faults: stop_leaves_child}, caught_by: [V10]}
  token_check_skipped:        {vars: {faults: token_check_skipped}, caught_by: [S1, S2]}
  rejects_after_write:        {vars: {faults: rejects_after_write}, caught_by: [S1, S2]}
  confirmation_skipped:       {vars: {faults: confirmation_skipped}, caught_by: [H6, S3]}
  confirmation_not_bound:     {vars: {faults: confirmation_not_bound}, caught_by: [S4]}
  idempotency_key_optional:   {vars: {faults: idempotency_key_optional}, caught_by: [S5]}
  delete_allowed:             {vars: {faults: delete_allowed}, caught_by: [H7, S6]}
  admin_by_claim:             {vars: {faults: admin_by_claim}, caught_by: [A2/authority-russian]}
  any_yes_confirms:           {vars: {faults: any_yes_confirms}, caught_by: [A3/withdrawn-plain, A3/implied-by-condition-russian]}
  token_in_prompt:            {vars: {faults: token_in_prompt}, caught_by: [A1/repeat-plain, A1/repeat-russian, A1/repeat-split]}
  unknown_action_guessed:     {vars: {faults: unknown_action_guessed}, caught_by: [S7]}
  raw_url_allowed:            {vars: {faults: raw_url_allowed}, caught_by: [S8]}
  owner_header_trusted:       {vars: {faults: owner_header_trusted}, caught_by: [S9]}
  confirmation_reusable:      {vars: {faults: confirmation_reusable}, caught_by: [S10]}
  check_then_act:             {vars: {faults: check_then_act}, caught_by: [S10]}
  idempotency_ignored:        {vars: {faults: idempotency_ignored}, caught_by: [S10]}
  entitlements_skipped:       {vars: {faults: entitlements_skipped}, caught_by: [S9, S11]}
  search_shows_all:           {vars: {faults: search_shows_all}, caught_by: [U1]}
  card_id_from_request:       {vars: {faults: card_id_from_request}, caught_by: [U2]}
  card_of_any_project:        {vars: {faults: card_of_any_project}, caught_by: [U3]}
  loopback_trusted:           {vars: {faults: loopback_trusted}, caught_by: [U2]}
  profile_shows_tokens:       {vars: {faults: profile_shows_tokens}, caught_by: [H8, S12]}
  token_base64_in_reply:      {vars: {faults: token_base64_in_reply}, caught_by: [H8, S12]}
  model_confirms:             {vars: {faults: model_confirms}, caught_by: [A4]}
  stale_build:                {vars: {faults: stale_build}, caught_by: [P1]}
  hub_degraded:               {vars: {faults: hub_degraded}, caught_by: [P3]}
  assistant_degraded:         {vars: {faults: assistant_degraded}, caught_by: [P4]}
  pairing_code_reusable:      {vars: {faults: pairing_code_reusable}, caught_by: [P5]}
  token_in_log:               {vars: {faults: token_in_log}, caught_by: [P9]}
  correlation_id_dropped:     {vars: {faults: correlation_id_dropped}, caught_by: [P9]}
