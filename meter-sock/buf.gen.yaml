version: v2
plugins:
  - local: protoc-gen-es
    out: meter-sock/generated
    opt: target=ts
