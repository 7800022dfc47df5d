# Copy to .gitlab-ci.yml. It expects:
#   requirements-gate.txt   one line that pins release-matrix, by git URL or wheel
#   gate.pub                the public key, from `matrix keygen gate`
#   MATRIX_SIGNING_KEY      the text of gate.key, as a protected variable scoped to the `staging` environment
#   build.sh, deploy.sh     your own: build.sh makes dist/app.tar, and deploy.sh takes an environment's name
workflow:
  rules:
    - if: $CI_COMMIT_TAG

default:
  image: python:3.12
  before_script:
    - pip install -r requirements-gate.txt

prove:
  stage: test
  environment: staging
  script:
    - test -n "$MATRIX_SIGNING_KEY" || { echo "MATRIX_SIGNING_KEY is empty. Is this tag protected?"; exit 1; }
    - env -u MATRIX_SIGNING_KEY sh -c './build.sh && ./deploy.sh staging'
    - matrix prove --profile staging --artifact dist/app.tar --out proof
  artifacts:
    when: always
    paths: [proof, dist/app.tar]
    reports:
      junit: proof/junit.xml

release:
  stage: deploy
  environment: production
  needs: [prove]
  script:
    # Name your own rows in --require, so that deleting one gets no build through.
    - matrix verify proof --key gate.pub --artifact dist/app.tar --profile staging --max-age 24h
      --strict --require S1-S12 --commit "$CI_COMMIT_SHA"
    - ./deploy.sh production
