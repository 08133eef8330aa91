# Storage systems whose own objects, when deleted, destroy the data below a volume. Each object's name is the volume's
# handle for `csiDriver`. The chart and the binary both read this file.
- {group: longhorn.io, kind: Volume, plural: volumes, csiDriver: driver.longhorn.io}
- {group: zfs.openebs.io, kind: ZFSVolume, plural: zfsvolumes, csiDriver: zfs.csi.openebs.io}
