# Run packaging/build first; docs/install.md has the commands. This needs BuildKit, which gives /data to the user.
FROM scratch
ARG TARGETARCH
COPY dist/waybill-linux-${TARGETARCH} /waybill
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 1883 8183 7883 7883/udp 7884
ENTRYPOINT ["/waybill"]
CMD ["serve", "--dir", "/data"]
