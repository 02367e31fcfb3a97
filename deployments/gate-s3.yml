# Gates pull requests with ragtide, and keeps the store on S3.
# Copy it to .github/workflows/. ragtide's docs/pull-requests.md lists the variables and secrets to set.
name: RAG gate

on:
  push:
    branches: [main]
  pull_request:
    branches: [main]
  workflow_dispatch:
    inputs:
      accept:
        description: The id of a ragtide run to make the baseline. Nothing is evaluated.
        type: string
      start:
        description: Allow an empty store, so that main as it is now becomes the baseline.
        type: boolean
        default: false

permissions:
  contents: read
  id-token: write

# Runs on main take turns, so that each is compared with what the one before it left.
concurrency:
  group: rag-gate-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      RAGTIDE_STORE: ${{ vars.RAGTIDE_STORE }}
      PREVIEW_URL: ${{ github.event_name == 'pull_request' && format(vars.PREVIEW_URL_FORMAT, github.event.number) || vars.MAIN_URL }}
      GIT_SHA: ${{ github.event.pull_request.head.sha || github.sha }}
    steps:
      # This fails instead of skipping the job, because a skipped job satisfies a required check.
      - name: Refuse a manual run from another branch
        if: github.event_name == 'workflow_dispatch' && github.ref != 'refs/heads/main'
        run: |
          echo "::error::Run this workflow from main."
          exit 1

      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: astral-sh/setup-uv@v7

      - name: Install ragtide
        env:
          RAGTIDE_GIT_URL: ${{ vars.RAGTIDE_GIT_URL }}
        run: uv tool install --python 3.11 "git+${RAGTIDE_GIT_URL:?Set this repository variable.}"

      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.AWS_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}

      # In an empty store, whatever main serves today would become the baseline, broken or not.
      - name: Check the store
        env:
          START: ${{ inputs.start }}
        run: |
          if [[ $RAGTIDE_STORE != s3://* ]]; then
            echo "::error::Set the repository variable RAGTIDE_STORE to s3://BUCKET/PATH."
            exit 1
          fi
          runs=$(ragtide runs --json | jq length)
          if [ "$runs" = 0 ] && [ "$START" != true ]; then
            echo "::error::The store is empty. Check its address. If main is healthy, run this workflow with start."
            exit 1
          fi

      - name: Accept a change
        if: inputs.accept
        env:
          RUN: ${{ inputs.accept }}
        run: ragtide baseline -- "$RUN" | tee -a "$GITHUB_STEP_SUMMARY"

      # Adapt this to your service. Without it, the gate may measure the deployment of an earlier commit.
      - name: Wait for the deployment
        if: ${{ !inputs.accept }}
        timeout-minutes: 15
        run: |
          until [[ $(curl -fsS --max-time 10 "$PREVIEW_URL/version") == *"$GIT_SHA"* ]]; do
            sleep 10
          done

      - name: Evaluate
        if: ${{ !inputs.accept }}
        env:
          RAG_TOKEN: ${{ secrets.RAG_TOKEN }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          options=(--direct --markdown "$GITHUB_STEP_SUMMARY")
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then
            options+=(--trial)
          fi
          ragtide run evals/ragtide.toml "${options[@]}"
