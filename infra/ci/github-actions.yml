# Copy to .github/workflows/release.yml. It expects:
#   requirements-gate.txt   one line that pins release-matrix, by git URL or wheel
#   gate.pub                the public key, from `matrix keygen gate`
#   MATRIX_SIGNING_KEY      the text of gate.key, as a secret of the `staging` environment
#   build.sh, deploy.sh     your own: build.sh makes dist/app.tar, and deploy.sh takes an environment's name
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  prove:
    runs-on: ubuntu-latest
    environment: staging
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: pip install -r requirements-gate.txt
      - name: Stop if there is no signing key
        env:
          HAS_KEY: ${{ secrets.MATRIX_SIGNING_KEY != '' }}
        run: test "$HAS_KEY" = true || { echo "::error::The secret MATRIX_SIGNING_KEY is empty"; exit 1; }
      - run: ./build.sh && ./deploy.sh staging
      - name: Prove (failed rows are annotated at their lines)
        run: matrix prove --profile staging --artifact dist/app.tar --out proof
        env:
          MATRIX_SIGNING_KEY: ${{ secrets.MATRIX_SIGNING_KEY }}
      - name: Job summary
        if: ${{ !cancelled() && hashFiles('proof/report.md') != '' }}
        run: |
          cat proof/report.md >> "$GITHUB_STEP_SUMMARY"
          matrix report proof --format html > proof/report.html
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: release
          path: |
            proof
            dist/app.tar

  release:
    needs: prove
    runs-on: ubuntu-latest
    environment: production
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: pip install -r requirements-gate.txt
      - uses: actions/download-artifact@v5
        with: {name: release}
      - name: Verify that this very artifact was proven, recently, on staging
        # Name your own rows in --require, so that deleting one gets no build through.
        run: >-
          matrix verify proof --key gate.pub --artifact dist/app.tar --profile staging --max-age 24h
          --strict --require S1-S12 --commit "$GITHUB_SHA"
      - run: ./deploy.sh production
      - name: Attach the report and the proof to the release, which may exist already
        run: |
          gh release view "$GITHUB_REF_NAME" > /dev/null 2>&1 ||
            gh release create "$GITHUB_REF_NAME" --notes-file proof/report.md
          gh release upload "$GITHUB_REF_NAME" --clobber \
            dist/app.tar proof/report.md proof/report.html proof/results.json proof/proof.dsse.json
        env:
          GH_TOKEN: ${{ github.token }}
