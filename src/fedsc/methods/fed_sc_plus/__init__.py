"""Fed-SC+: many small pieces and their links go up, and a prototype of each cluster comes down."""

from fedsc.federation.method import FederatedMethod
from fedsc.methods.fed_sc_plus.labelling import predict, relabel
from fedsc.methods.fed_sc_plus.server import combine
from fedsc.methods.fed_sc_plus.settings import FedSCPlusSettings
from fedsc.methods.fed_sc_plus.summary import seconds, summarize, vectors_per_device
from fedsc.methods.fed_sc_plus.uploads import check_upload

METHOD = FederatedMethod(
    FedSCPlusSettings,
    summarize,
    combine,
    check_upload,
    vectors_per_device,
    relabel,
    predict,
    seconds,
    version=2,
)
